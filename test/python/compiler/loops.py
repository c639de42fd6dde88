"""Loops unlike the examples. Each function takes (a, b, c, side, o), and goes down b."""


def tensor(*shape):
    return "tensor<" + "x".join(map(str, shape)) + ">"


def program(rows, step, before, carried, body, after, b="bf16"):
    """`carried` lists the name, type and initial value of each tile that the loop carries."""
    types = ", ".join(type for _, type, _ in carried)
    starts = "".join(f"%{n}0 = arith.constant dense<{v}> : {t}\n" for n, t, v in carried)
    return f"""
!A = memref<?x?xbf16>
!B = memref<?x?x{b}>
!O = memref<?x?xf32>
func.func @loop(%a: !A, %b: !B, %c: !A, %side: !O, %o: !O) {{
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %step = arith.constant {step} : index
  %m = memref.dim %o, %c0 : !O
  %w = memref.dim %o, %c1 : !O
  %n = memref.dim %b, %c0 : !B
  scf.forall (%i, %j) = (0, 0) to (%m, %w) step ({rows}, 128) {{
    {before}
    {starts}
    %r:{len(carried)} = scf.for %p = %c0 to %n step %step
        iter_args({", ".join(f"%{n} = %{n}0" for n, _, _ in carried)}) -> ({types}) {{
      {body}
      scf.yield {", ".join(f"%{n}1" for n, _, _ in carried)} : {types}
    }}
    {after}
  }}
  return
}}"""


F, H, GRID = tensor(128, 128, "f32"), tensor(128, 128, "bf16"), tensor(128, 128, "index")
X, Y, R = tensor(128, 64, "bf16"), tensor(64, 128, "bf16"), tensor(128, "f32")
STORE = f"tile.store %r#0, %o[%i, %j] : {F} -> !O"
ACC = [("acc", F, "0.0")]
ZERO = f"%zero = arith.constant dense<0.0> : {F}"
QUERIES = f"%q = tile.load %a[%i, %c0] : !A -> {H}\n{ZERO}"
SCORES = f"""%k = tile.load %b[%p, %c0] : !B -> {H}
      %kt = tile.transpose %k [1, 0] : {H} -> {H}
      %s = tile.mma %q, %kt, %zero : {H}, {H} -> {F}"""
LOOPS = {}

LOOPS["dequantise"] = program(
    128,
    64,
    "",
    ACC,
    f"""
      %x = tile.load %a[%i, %p] : !A -> {X}
      %bytes = tile.load %b[%p, %j] : !B -> {tensor(64, 128, "i8")}
      %group = arith.divui %p, %step : index
      %scale = tile.load %c[%group, %j] : !A -> {tensor(128, "bf16")}
      %scales = tile.broadcast %scale [0] : {tensor(128, "bf16")} -> {Y}
      %whole = arith.sitofp %bytes : {tensor(64, 128, "i8")} to {Y}
      %y = arith.mulf %whole, %scales : {Y}
      %acc1 = tile.mma %x, %y, %acc : {X}, {Y} -> {F}""",
    STORE,
    b="i8",
)

LOOPS["block_scales"] = program(
    128,
    128,
    ZERO,
    ACC,
    f"""
      %x = tile.load %a[%i, %p] : !A -> {H}
      %y = tile.load %b[%p, %j] : !B -> {H}
      %group = arith.divui %p, %step : index
      %scale = tile.load %side[%group, %i] : !O -> {R}
      %scales = tile.broadcast %scale [1] : {R} -> {F}
      %part = tile.mma %x, %y, %zero : {H}, {H} -> {F}
      %acc1 = math.fma %part, %scales, %acc : {F}""",
    STORE,
)

LOOPS["gated"] = program(
    128,
    64,
    "",
    [*ACC, ("gate", F, "0.0")],
    f"""
      %x = tile.load %a[%i, %p] : !A -> {X}
      %y = tile.load %b[%p, %j] : !B -> {Y}
      %z = tile.load %c[%p, %j] : !A -> {Y}
      %acc1 = tile.mma %x, %y, %acc : {X}, {Y} -> {F}
      %gate1 = tile.mma %x, %z, %gate : {X}, {Y} -> {F}""",
    f"""%open = arith.maxnumf %r#1, %gate0 : {F}
    %out = arith.mulf %r#0, %open : {F}
    tile.store %out, %o[%i, %j] : {F} -> !O""",
)

N, NN = tensor(128, "i32"), tensor(128, 128, "i32")
LOOPS["argmin"] = program(
    128,
    128,
    QUERIES,
    [("best", R, "1.0e30"), ("at", N, "0")],
    f"""{SCORES}
      %norm = tile.load %side[%c0, %p] : !O -> {R}
      %norms = tile.broadcast %norm [0] : {R} -> {F}
      %d = arith.subf %norms, %s : {F}
      %iota = tile.iota : {N}
      %columns = tile.broadcast %iota [0] : {N} -> {NN}
      %own:2 = tile.reduce %d, %columns [1] : {F}, {NN} -> {R}, {N} {{
      ^bb0(%u: f32, %ui: i32, %v: f32, %vi: i32):
        %less = arith.cmpf olt, %u, %v : f32
        %tie = arith.cmpf oeq, %u, %v : f32
        %first = arith.cmpi slt, %ui, %vi : i32
        %both = arith.andi %tie, %first : i1
        %wins = arith.ori %less, %both : i1
        %x = arith.select %wins, %u, %v : f32
        %xi = arith.select %wins, %ui, %vi : i32
        tile.yield %x, %xi : f32, i32
      }}
      %p32 = arith.index_cast %p : index to i32
      %ps = tensor.splat %p32 : {N}
      %place = arith.addi %own#1, %ps : {N}
      %better = arith.cmpf olt, %own#0, %best : {R}
      %best1 = arith.select %better, %own#0, %best : {tensor(128, "i1")}, {R}
      %at1 = arith.select %better, %place, %at : {tensor(128, "i1")}, {N}""",
    f"""%found = arith.sitofp %r#1 : {N} to {R}
    %out = tile.reshape %found : {R} -> {tensor(128, 1, "f32")}
    tile.store %out, %o[%i, %j] : {tensor(128, 1, "f32")} -> !O""",
)

# A head is a block of 128 columns. The state is an accumulator and an operand.
C, CH, V = tensor(64, 64, "f32"), tensor(64, 64, "bf16"), tensor(64, 128, "f32")
LOOPS["linear_attention"] = program(
    4096,
    64,
    f"""%iota = tile.iota : {tensor(64, "i32")}
    %rows = tile.broadcast %iota [1] : {tensor(64, "i32")} -> {tensor(64, 64, "i32")}
    %columns = tile.broadcast %iota [0] : {tensor(64, "i32")} -> {tensor(64, 64, "i32")}
    %visible = arith.cmpi sle, %columns, %rows : {tensor(64, 64, "i32")}
    %zero = arith.constant dense<0.0> : {C}
    %none = arith.constant dense<0.0> : {V}""",
    ACC,
    f"""
      %q = tile.load %a[%p, %j] : !A -> {Y}
      %k = tile.load %b[%p, %j] : !B -> {Y}
      %v = tile.load %c[%p, %j] : !A -> {Y}
      %kt = tile.transpose %k [1, 0] : {Y} -> {X}
      %s = tile.mma %q, %kt, %zero : {Y}, {X} -> {C}
      %masked = arith.select %visible, %s, %zero : {tensor(64, 64, "i1")}, {C}
      %weights = arith.truncf %masked : {C} to {CH}
      %state = arith.truncf %acc : {F} to {H}
      %far = tile.mma %q, %state, %none : {Y}, {H} -> {V}
      %out = tile.mma %weights, %v, %far : {CH}, {Y} -> {V}
      tile.store %out, %o[%p, %j] : {V} -> !O
      %acc1 = tile.mma %kt, %v, %acc : {X}, {Y} -> {F}""",
    "",
)

SOFTMAX = f"""%own_max = tile.reduce maxnumf %scores [1] : {F} -> {R}
      %max1 = arith.maxnumf %max, %own_max : {R}
      %drop = arith.subf %max, %max1 : {R}
      %decay = math.exp %drop fastmath<afn> : {R}
      %decays = tile.broadcast %decay [1] : {R} -> {F}
      %kept_sum = arith.mulf %sum, %decay fastmath<reassoc> : {R}
      %kept = arith.mulf %acc, %decays : {F}
      %maxes = tile.broadcast %max1 [1] : {R} -> {F}
      %shifted = arith.subf %scores, %maxes fastmath<reassoc> : {F}
      %weights = math.exp %shifted fastmath<afn> : {F}
      %own_sum = tile.reduce add %weights [1] : {F} -> {R}
      %sum1 = arith.addf %kept_sum, %own_sum fastmath<reassoc> : {R}
      %narrow = arith.truncf %weights : {F} to {H}
      %v = tile.load %c[%p, %j] : !A -> {H}
      %acc1 = tile.mma %narrow, %v, %kept : {H}, {H} -> {F}"""
ONLINE = [*ACC, ("max", R, "0xFF7FFFFF"), ("sum", R, "0.0")]
MEAN = f"""%sums = tile.broadcast %r#2 [1] : {R} -> {F}
    %out = arith.divf %r#0, %sums fastmath<arcp,afn> : {F}
    tile.store %out, %o[%i, %j] : {F} -> !O"""
IX = tensor(128, "index")
WINDOW = f"""%iota = tile.iota : {IX}
      %is = tensor.splat %i : {IX}
      %ps = tensor.splat %p : {IX}
      %row = arith.addi %is, %iota : {IX}
      %column = arith.addi %ps, %iota : {IX}
      %rows = tile.broadcast %row [1] : {IX} -> {GRID}
      %columns = tile.broadcast %column [0] : {IX} -> {GRID}
      %lead = arith.subi %columns, %rows : {GRID}
      %near = arith.constant dense<100> : {GRID}
      %far = arith.constant dense<2000> : {GRID}
      %late = arith.cmpi sge, %lead, %near : {GRID}
      %early = arith.cmpi slt, %lead, %far : {GRID}
      %visible = arith.andi %late, %early : {tensor(128, 128, "i1")}"""
LOOPS["capped_window"] = program(
    128,
    128,
    QUERIES,
    ONLINE,
    f"""{SCORES}
      %small = arith.constant dense<0.004> : {F}
      %cap = arith.constant dense<30.0> : {F}
      %t = arith.mulf %s, %small fastmath<reassoc> : {F}
      %bent = math.tanh %t fastmath<afn> : {F}
      %capped = arith.mulf %bent, %cap fastmath<reassoc> : {F}
      {WINDOW}
      %hidden = arith.constant dense<0xFF800000> : {F}
      %scores = arith.select %visible, %capped, %hidden : {tensor(128, 128, "i1")}, {F}
      {SOFTMAX}""",
    MEAN,
)

SCALED = f"""%scale = arith.constant dense<0.0883> : {F}
      %scores = arith.mulf %s, %scale fastmath<reassoc> : {F}"""
LOOPS["finite_filler"] = program(
    128,
    128,
    QUERIES,
    ONLINE,
    f"""{SCORES.replace("%s =", "%dots =")}
      {WINDOW}
      %hidden = arith.constant dense<-1.0e30> : {F}
      %s = arith.select %visible, %dots, %hidden : {tensor(128, 128, "i1")}, {F}
      {SCALED}
      {SOFTMAX}""",
    MEAN,
)

WANTED = """%block = arith.divui %p, %step : index
      %band = arith.divui %i, %step : index
      %flag = tile.load %side[%band, %block] : !O -> f32
      %least = arith.constant -1.5 : f32
      %wanted = arith.cmpf ogt, %flag, %least : f32"""
LOOPS["block_sparse"] = program(
    128,
    128,
    QUERIES,
    ONLINE,
    f"""
      {WANTED}
      %acc1, %max1, %sum1 = scf.if %wanted -> ({F}, {R}, {R}) {{
      {SCORES}
      {SCALED}
      {SOFTMAX.replace("1 =", "2 =").replace("%max1", "%max2")}
      scf.yield %acc2, %max2, %sum2 : {F}, {R}, {R}
      }} else {{
      scf.yield %acc, %max, %sum : {F}, {R}, {R}
      }}""",
    MEAN,
)

LOOPS["sparse_gemm"] = program(
    128,
    64,
    "",
    ACC,
    f"""
      {WANTED}
      %acc1 = scf.if %wanted -> {F} {{
        %x = tile.load %a[%i, %p] : !A -> {X}
        %y = tile.load %b[%p, %j] : !B -> {Y}
        %more = tile.mma %x, %y, %acc : {X}, {Y} -> {F}
        scf.yield %more : {F}
      }} else {{
        scf.yield %acc : {F}
      }}""",
    STORE,
)

G, GH = tensor(128, 64, "f16"), tensor(64, 128, "f16")
LOOPS["half_chain"] = program(
    128,
    64,
    f"""%q0 = tile.load %a[%i, %c0] : !A -> {X}
    %q1 = arith.extf %q0 : {X} to {tensor(128, 64, "f32")}
    %q = arith.truncf %q1 : {tensor(128, 64, "f32")} to {G}
    %zero = arith.constant dense<0.0> : {G}""",
    ACC,
    f"""
      %k = tile.load %b[%p, %c0] : !B -> {tensor(64, 64, "f16")}
      %v = tile.load %b[%p, %j] : !B -> {GH}
      %s = tile.mma %q, %k, %zero : {G}, {tensor(64, 64, "f16")} -> {G}
      %acc1 = tile.mma %s, %v, %acc : {G}, {GH} -> {F}""",
    STORE,
    b="f16",
)

LOOPS["carried_operand"] = program(
    128,
    128,
    ZERO,
    [*ACC, ("h", H, "1.0")],
    f"""
      %y = tile.load %b[%p, %j] : !B -> {H}
      %acc1 = tile.mma %h, %y, %zero : {H}, {H} -> {F}
      %low = arith.constant dense<-2.0> : {F}
      %high = arith.constant dense<2.0> : {F}
      %cut = math.clampf %acc1 to [%low, %high] : {F}
      %h1 = arith.truncf %cut : {F} to {H}""",
    STORE,
)

# The registers hold two sums and two products, but not an activation and its slope beside them.
PART, NARROW = tensor(128, 64, "f32"), tensor(128, 64, "bf16")
LOOPS["activation_and_slope"] = program(
    128,
    64,
    f"""{QUERIES}
    %q2 = tile.load %a[%c0, %c0] : !A -> {H}
    %none = arith.constant dense<0.0> : {PART}
    %one = arith.constant dense<1.0> : {PART}""",
    [("acc", F, "0.0"), ("other", F, "0.0")],
    f"""%k = tile.load %b[%p, %c0] : !B -> {Y}
      %kt = tile.transpose %k [1, 0] : {Y} -> {X}
      %s = tile.mma %q, %kt, %none : {H}, {X} -> {PART}
      %active = arith.maxnumf %s, %none : {PART}
      %slope = arith.minnumf %active, %one : {PART}
      %left = arith.truncf %active : {PART} to {NARROW}
      %v = tile.load %c[%p, %c0] : !A -> {Y}
      %acc1 = tile.mma %left, %v, %acc : {NARROW}, {Y} -> {F}
      %vt = tile.transpose %v [1, 0] : {Y} -> {X}
      %t = tile.mma %q2, %vt, %none : {H}, {X} -> {PART}
      %passed = arith.mulf %t, %slope : {PART}
      %right = arith.truncf %passed : {PART} to {NARROW}
      %other1 = tile.mma %right, %k, %other : {NARROW}, {Y} -> {F}""",
    f"""%both = arith.addf %r#0, %r#1 : {F}
    tile.store %both, %o[%i, %j] : {F} -> !O""",
)
