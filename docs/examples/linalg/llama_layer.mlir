// A Llama decoder layer, as torch-mlir emits it for tools/bench/torch_llama.py.
// The arguments are x, cos, sin, first_norm, wq, wk, wv, wo, second_norm, gate, up, down.

#map = affine_map<(d0, d1, d2) -> (d0, d1, d2)>
#map1 = affine_map<(d0, d1, d2) -> (d0, d1, 0)>
#map2 = affine_map<(d0, d1, d2) -> (d2)>
#map3 = affine_map<(d0, d1) -> (d0, d1)>
#map4 = affine_map<(d0, d1, d2, d3) -> (d0, d1, d2, d3)>
#map5 = affine_map<(d0, d1, d2, d3) -> (d2, d3)>
#map6 = affine_map<(d0, d1, d2, d3, d4) -> (d0, d1, d3, d4)>
#map7 = affine_map<(d0, d1, d2, d3, d4) -> (d0, d1, d2, d3, d4)>
#map8 = affine_map<(d0) -> (d0)>
#map9 = affine_map<(d0, d1) -> (d1)>
#map10 = affine_map<(d0, d1) -> (d0, 0)>
#map11 = affine_map<(d0, d1, d2, d3) -> ()>
#map12 = affine_map<(d0, d1, d2, d3) -> (d0, d1, d2)>
#map13 = affine_map<(d0, d1, d2, d3) -> (d0, d1, d2, 0)>
module {
  func.func @llama_layer(%arg0: tensor<2x141x256xbf16>, %arg1: tensor<141x64xbf16>, %arg2: tensor<141x64xbf16>, %arg3: tensor<256xbf16>, %arg4: tensor<256x256xbf16>, %arg5: tensor<128x256xbf16>, %arg6: tensor<128x256xbf16>, %arg7: tensor<256x256xbf16>, %arg8: tensor<256xbf16>, %arg9: tensor<360x256xbf16>, %arg10: tensor<360x256xbf16>, %arg11: tensor<256x360xbf16>) -> tensor<2x141x256xbf16> {
    %c2_i64 = arith.constant 2 : i64
    %c0_i64 = arith.constant 0 : i64
    %cst = arith.constant 0.000000e+00 : f32
    %cst_0 = arith.constant 0xFF800000 : f32
    %cst_1 = arith.constant 1.000000e+00 : f32
    %cst_2 = arith.constant dense<0xFF80> : tensor<bf16>
    %cst_3 = arith.constant 9.9999999999999995E-7 : f64
    %cst_4 = arith.constant 2.560000e+02 : f32
    %cst_5 = arith.constant 1.250000e-01 : bf16
    %0 = tensor.empty() : tensor<2x141x256xf32>
    %1 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel", "parallel", "parallel"]} ins(%arg0 : tensor<2x141x256xbf16>) outs(%0 : tensor<2x141x256xf32>) {
    ^bb0(%in: bf16, %out: f32):
      %106 = arith.extf %in : bf16 to f32
      linalg.yield %106 : f32
    } -> tensor<2x141x256xf32>
    %2 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel", "parallel", "parallel"]} ins(%1 : tensor<2x141x256xf32>) outs(%0 : tensor<2x141x256xf32>) {
    ^bb0(%in: f32, %out: f32):
      %106 = math.fpowi %in, %c2_i64 : f32, i64
      linalg.yield %106 : f32
    } -> tensor<2x141x256xf32>
    %3 = tensor.empty() : tensor<2x141x1xf32>
    %4 = linalg.fill ins(%cst : f32) outs(%3 : tensor<2x141x1xf32>) -> tensor<2x141x1xf32>
    %5 = linalg.generic {indexing_maps = [#map, #map1], iterator_types = ["parallel", "parallel", "reduction"]} ins(%2 : tensor<2x141x256xf32>) outs(%4 : tensor<2x141x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %106 = arith.addf %in, %out : f32
      linalg.yield %106 : f32
    } -> tensor<2x141x1xf32>
    %6 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel", "parallel", "parallel"]} ins(%5 : tensor<2x141x1xf32>) outs(%3 : tensor<2x141x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %106 = arith.divf %in, %cst_4 : f32
      linalg.yield %106 : f32
    } -> tensor<2x141x1xf32>
    %7 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel", "parallel", "parallel"]} ins(%6 : tensor<2x141x1xf32>) outs(%3 : tensor<2x141x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %106 = arith.truncf %cst_3 : f64 to f32
      %107 = arith.addf %in, %106 : f32
      linalg.yield %107 : f32
    } -> tensor<2x141x1xf32>
    %8 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel", "parallel", "parallel"]} ins(%7 : tensor<2x141x1xf32>) outs(%3 : tensor<2x141x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %106 = math.rsqrt %in : f32
      linalg.yield %106 : f32
    } -> tensor<2x141x1xf32>
    %9 = linalg.generic {indexing_maps = [#map, #map1, #map], iterator_types = ["parallel", "parallel", "parallel"]} ins(%1, %8 : tensor<2x141x256xf32>, tensor<2x141x1xf32>) outs(%0 : tensor<2x141x256xf32>) {
    ^bb0(%in: f32, %in_39: f32, %out: f32):
      %106 = arith.mulf %in, %in_39 : f32
      linalg.yield %106 : f32
    } -> tensor<2x141x256xf32>
    %10 = tensor.empty() : tensor<2x141x256xbf16>
    %11 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel", "parallel", "parallel"]} ins(%9 : tensor<2x141x256xf32>) outs(%10 : tensor<2x141x256xbf16>) {
    ^bb0(%in: f32, %out: bf16):
      %106 = arith.truncf %in : f32 to bf16
      linalg.yield %106 : bf16
    } -> tensor<2x141x256xbf16>
    %12 = linalg.generic {indexing_maps = [#map2, #map, #map], iterator_types = ["parallel", "parallel", "parallel"]} ins(%arg3, %11 : tensor<256xbf16>, tensor<2x141x256xbf16>) outs(%10 : tensor<2x141x256xbf16>) {
    ^bb0(%in: bf16, %in_39: bf16, %out: bf16):
      %106 = arith.mulf %in, %in_39 : bf16
      linalg.yield %106 : bf16
    } -> tensor<2x141x256xbf16>
    %13 = tensor.empty() : tensor<256x256xbf16>
    %transposed = linalg.transpose ins(%arg4 : tensor<256x256xbf16>) outs(%13 : tensor<256x256xbf16>) permutation = [1, 0] 
    %collapsed = tensor.collapse_shape %12 [[0, 1], [2]] : tensor<2x141x256xbf16> into tensor<282x256xbf16>
    %14 = tensor.empty() : tensor<282x256xf32>
    %15 = linalg.fill ins(%cst : f32) outs(%14 : tensor<282x256xf32>) -> tensor<282x256xf32>
    %16 = linalg.matmul ins(%collapsed, %transposed : tensor<282x256xbf16>, tensor<256x256xbf16>) outs(%15 : tensor<282x256xf32>) -> tensor<282x256xf32>
    %17 = tensor.empty() : tensor<282x256xbf16>
    %18 = linalg.generic {indexing_maps = [#map3, #map3], iterator_types = ["parallel", "parallel"]} ins(%16 : tensor<282x256xf32>) outs(%17 : tensor<282x256xbf16>) {
    ^bb0(%in: f32, %out: bf16):
      %106 = arith.truncf %in : f32 to bf16
      linalg.yield %106 : bf16
    } -> tensor<282x256xbf16>
    %expanded = tensor.expand_shape %18 [[0, 1], [2, 3]] output_shape [2, 141, 4, 64] : tensor<282x256xbf16> into tensor<2x141x4x64xbf16>
    %19 = tensor.empty() : tensor<2x4x141x64xbf16>
    %transposed_6 = linalg.transpose ins(%expanded : tensor<2x141x4x64xbf16>) outs(%19 : tensor<2x4x141x64xbf16>) permutation = [0, 2, 1, 3] 
    %20 = tensor.empty() : tensor<256x128xbf16>
    %transposed_7 = linalg.transpose ins(%arg5 : tensor<128x256xbf16>) outs(%20 : tensor<256x128xbf16>) permutation = [1, 0] 
    %21 = tensor.empty() : tensor<282x128xf32>
    %22 = linalg.fill ins(%cst : f32) outs(%21 : tensor<282x128xf32>) -> tensor<282x128xf32>
    %23 = linalg.matmul ins(%collapsed, %transposed_7 : tensor<282x256xbf16>, tensor<256x128xbf16>) outs(%22 : tensor<282x128xf32>) -> tensor<282x128xf32>
    %24 = tensor.empty() : tensor<282x128xbf16>
    %25 = linalg.generic {indexing_maps = [#map3, #map3], iterator_types = ["parallel", "parallel"]} ins(%23 : tensor<282x128xf32>) outs(%24 : tensor<282x128xbf16>) {
    ^bb0(%in: f32, %out: bf16):
      %106 = arith.truncf %in : f32 to bf16
      linalg.yield %106 : bf16
    } -> tensor<282x128xbf16>
    %expanded_8 = tensor.expand_shape %25 [[0, 1], [2, 3]] output_shape [2, 141, 2, 64] : tensor<282x128xbf16> into tensor<2x141x2x64xbf16>
    %26 = tensor.empty() : tensor<2x2x141x64xbf16>
    %transposed_9 = linalg.transpose ins(%expanded_8 : tensor<2x141x2x64xbf16>) outs(%26 : tensor<2x2x141x64xbf16>) permutation = [0, 2, 1, 3] 
    %transposed_10 = linalg.transpose ins(%arg6 : tensor<128x256xbf16>) outs(%20 : tensor<256x128xbf16>) permutation = [1, 0] 
    %27 = linalg.matmul ins(%collapsed, %transposed_10 : tensor<282x256xbf16>, tensor<256x128xbf16>) outs(%22 : tensor<282x128xf32>) -> tensor<282x128xf32>
    %28 = linalg.generic {indexing_maps = [#map3, #map3], iterator_types = ["parallel", "parallel"]} ins(%27 : tensor<282x128xf32>) outs(%24 : tensor<282x128xbf16>) {
    ^bb0(%in: f32, %out: bf16):
      %106 = arith.truncf %in : f32 to bf16
      linalg.yield %106 : bf16
    } -> tensor<282x128xbf16>
    %expanded_11 = tensor.expand_shape %28 [[0, 1], [2, 3]] output_shape [2, 141, 2, 64] : tensor<282x128xbf16> into tensor<2x141x2x64xbf16>
    %transposed_12 = linalg.transpose ins(%expanded_11 : tensor<2x141x2x64xbf16>) outs(%26 : tensor<2x2x141x64xbf16>) permutation = [0, 2, 1, 3] 
    %29 = linalg.generic {indexing_maps = [#map4, #map5, #map4], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%transposed_6, %arg1 : tensor<2x4x141x64xbf16>, tensor<141x64xbf16>) outs(%19 : tensor<2x4x141x64xbf16>) {
    ^bb0(%in: bf16, %in_39: bf16, %out: bf16):
      %106 = arith.mulf %in, %in_39 : bf16
      linalg.yield %106 : bf16
    } -> tensor<2x4x141x64xbf16>
    %extracted_slice = tensor.extract_slice %transposed_6[0, 0, 0, 32] [2, 4, 141, 32] [1, 1, 1, 1] : tensor<2x4x141x64xbf16> to tensor<2x4x141x32xbf16>
    %30 = tensor.empty() : tensor<2x4x141x32xbf16>
    %31 = linalg.generic {indexing_maps = [#map4, #map4], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%extracted_slice : tensor<2x4x141x32xbf16>) outs(%30 : tensor<2x4x141x32xbf16>) {
    ^bb0(%in: bf16, %out: bf16):
      %106 = arith.negf %in : bf16
      linalg.yield %106 : bf16
    } -> tensor<2x4x141x32xbf16>
    %extracted_slice_13 = tensor.extract_slice %transposed_6[0, 0, 0, 0] [2, 4, 141, 32] [1, 1, 1, 1] : tensor<2x4x141x64xbf16> to tensor<2x4x141x32xbf16>
    %concat = tensor.concat dim(3) %31, %extracted_slice_13 : (tensor<2x4x141x32xbf16>, tensor<2x4x141x32xbf16>) -> tensor<2x4x141x64xbf16>
    %32 = linalg.generic {indexing_maps = [#map4, #map5, #map4], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%concat, %arg2 : tensor<2x4x141x64xbf16>, tensor<141x64xbf16>) outs(%19 : tensor<2x4x141x64xbf16>) {
    ^bb0(%in: bf16, %in_39: bf16, %out: bf16):
      %106 = arith.mulf %in, %in_39 : bf16
      linalg.yield %106 : bf16
    } -> tensor<2x4x141x64xbf16>
    %33 = linalg.generic {indexing_maps = [#map4, #map4, #map4], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%29, %32 : tensor<2x4x141x64xbf16>, tensor<2x4x141x64xbf16>) outs(%19 : tensor<2x4x141x64xbf16>) {
    ^bb0(%in: bf16, %in_39: bf16, %out: bf16):
      %106 = arith.addf %in, %in_39 : bf16
      linalg.yield %106 : bf16
    } -> tensor<2x4x141x64xbf16>
    %34 = linalg.generic {indexing_maps = [#map4, #map5, #map4], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%transposed_9, %arg1 : tensor<2x2x141x64xbf16>, tensor<141x64xbf16>) outs(%26 : tensor<2x2x141x64xbf16>) {
    ^bb0(%in: bf16, %in_39: bf16, %out: bf16):
      %106 = arith.mulf %in, %in_39 : bf16
      linalg.yield %106 : bf16
    } -> tensor<2x2x141x64xbf16>
    %extracted_slice_14 = tensor.extract_slice %transposed_9[0, 0, 0, 32] [2, 2, 141, 32] [1, 1, 1, 1] : tensor<2x2x141x64xbf16> to tensor<2x2x141x32xbf16>
    %35 = tensor.empty() : tensor<2x2x141x32xbf16>
    %36 = linalg.generic {indexing_maps = [#map4, #map4], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%extracted_slice_14 : tensor<2x2x141x32xbf16>) outs(%35 : tensor<2x2x141x32xbf16>) {
    ^bb0(%in: bf16, %out: bf16):
      %106 = arith.negf %in : bf16
      linalg.yield %106 : bf16
    } -> tensor<2x2x141x32xbf16>
    %extracted_slice_15 = tensor.extract_slice %transposed_9[0, 0, 0, 0] [2, 2, 141, 32] [1, 1, 1, 1] : tensor<2x2x141x64xbf16> to tensor<2x2x141x32xbf16>
    %concat_16 = tensor.concat dim(3) %36, %extracted_slice_15 : (tensor<2x2x141x32xbf16>, tensor<2x2x141x32xbf16>) -> tensor<2x2x141x64xbf16>
    %37 = linalg.generic {indexing_maps = [#map4, #map5, #map4], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%concat_16, %arg2 : tensor<2x2x141x64xbf16>, tensor<141x64xbf16>) outs(%26 : tensor<2x2x141x64xbf16>) {
    ^bb0(%in: bf16, %in_39: bf16, %out: bf16):
      %106 = arith.mulf %in, %in_39 : bf16
      linalg.yield %106 : bf16
    } -> tensor<2x2x141x64xbf16>
    %38 = linalg.generic {indexing_maps = [#map4, #map4, #map4], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%34, %37 : tensor<2x2x141x64xbf16>, tensor<2x2x141x64xbf16>) outs(%26 : tensor<2x2x141x64xbf16>) {
    ^bb0(%in: bf16, %in_39: bf16, %out: bf16):
      %106 = arith.addf %in, %in_39 : bf16
      linalg.yield %106 : bf16
    } -> tensor<2x2x141x64xbf16>
    %39 = tensor.empty() : tensor<2x2x2x141x64xbf16>
    %40 = linalg.generic {indexing_maps = [#map6, #map7], iterator_types = ["parallel", "parallel", "parallel", "parallel", "parallel"]} ins(%38 : tensor<2x2x141x64xbf16>) outs(%39 : tensor<2x2x2x141x64xbf16>) {
    ^bb0(%in: bf16, %out: bf16):
      linalg.yield %in : bf16
    } -> tensor<2x2x2x141x64xbf16>
    %collapsed_17 = tensor.collapse_shape %40 [[0], [1, 2], [3], [4]] : tensor<2x2x2x141x64xbf16> into tensor<2x4x141x64xbf16>
    %41 = linalg.generic {indexing_maps = [#map6, #map7], iterator_types = ["parallel", "parallel", "parallel", "parallel", "parallel"]} ins(%transposed_12 : tensor<2x2x141x64xbf16>) outs(%39 : tensor<2x2x2x141x64xbf16>) {
    ^bb0(%in: bf16, %out: bf16):
      linalg.yield %in : bf16
    } -> tensor<2x2x2x141x64xbf16>
    %42 = tensor.empty() : tensor<141xi64>
    %43 = linalg.generic {indexing_maps = [#map8], iterator_types = ["parallel"]} outs(%42 : tensor<141xi64>) {
    ^bb0(%out: i64):
      %106 = linalg.index 0 : index
      %107 = arith.index_cast %106 : index to i64
      linalg.yield %107 : i64
    } -> tensor<141xi64>
    %44 = tensor.empty() : tensor<2x4x64x141xbf16>
    %transposed_18 = linalg.transpose ins(%collapsed_17 : tensor<2x4x141x64xbf16>) outs(%44 : tensor<2x4x64x141xbf16>) permutation = [0, 1, 3, 2] 
    %collapsed_19 = tensor.collapse_shape %33 [[0, 1], [2], [3]] : tensor<2x4x141x64xbf16> into tensor<8x141x64xbf16>
    %collapsed_20 = tensor.collapse_shape %transposed_18 [[0, 1], [2], [3]] : tensor<2x4x64x141xbf16> into tensor<8x64x141xbf16>
    %45 = tensor.empty() : tensor<8x141x141xf32>
    %46 = linalg.fill ins(%cst : f32) outs(%45 : tensor<8x141x141xf32>) -> tensor<8x141x141xf32>
    %47 = linalg.batch_matmul ins(%collapsed_19, %collapsed_20 : tensor<8x141x64xbf16>, tensor<8x64x141xbf16>) outs(%46 : tensor<8x141x141xf32>) -> tensor<8x141x141xf32>
    %48 = tensor.empty() : tensor<8x141x141xbf16>
    %49 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel", "parallel", "parallel"]} ins(%47 : tensor<8x141x141xf32>) outs(%48 : tensor<8x141x141xbf16>) {
    ^bb0(%in: f32, %out: bf16):
      %106 = arith.truncf %in : f32 to bf16
      linalg.yield %106 : bf16
    } -> tensor<8x141x141xbf16>
    %expanded_21 = tensor.expand_shape %49 [[0, 1], [2], [3]] output_shape [2, 4, 141, 141] : tensor<8x141x141xbf16> into tensor<2x4x141x141xbf16>
    %50 = tensor.empty() : tensor<2x4x141x141xbf16>
    %51 = linalg.generic {indexing_maps = [#map4, #map4], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%expanded_21 : tensor<2x4x141x141xbf16>) outs(%50 : tensor<2x4x141x141xbf16>) {
    ^bb0(%in: bf16, %out: bf16):
      %106 = arith.mulf %in, %cst_5 : bf16
      linalg.yield %106 : bf16
    } -> tensor<2x4x141x141xbf16>
    %expanded_22 = tensor.expand_shape %43 [[0, 1]] output_shape [141, 1] : tensor<141xi64> into tensor<141x1xi64>
    %52 = tensor.empty() : tensor<141x141xi1>
    %53 = linalg.generic {indexing_maps = [#map9, #map10, #map3], iterator_types = ["parallel", "parallel"]} ins(%43, %expanded_22 : tensor<141xi64>, tensor<141x1xi64>) outs(%52 : tensor<141x141xi1>) {
    ^bb0(%in: i64, %in_39: i64, %out: i1):
      %106 = arith.cmpi sgt, %in, %in_39 : i64
      linalg.yield %106 : i1
    } -> tensor<141x141xi1>
    %54 = linalg.generic {indexing_maps = [#map5, #map11, #map4, #map4], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%53, %cst_2, %51 : tensor<141x141xi1>, tensor<bf16>, tensor<2x4x141x141xbf16>) outs(%50 : tensor<2x4x141x141xbf16>) {
    ^bb0(%in: i1, %in_39: bf16, %in_40: bf16, %out: bf16):
      %106 = arith.select %in, %in_39, %in_40 : bf16
      linalg.yield %106 : bf16
    } -> tensor<2x4x141x141xbf16>
    %55 = tensor.empty() : tensor<2x4x141x141xf32>
    %56 = linalg.generic {indexing_maps = [#map4, #map4], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%54 : tensor<2x4x141x141xbf16>) outs(%55 : tensor<2x4x141x141xf32>) {
    ^bb0(%in: bf16, %out: f32):
      %106 = arith.extf %in : bf16 to f32
      linalg.yield %106 : f32
    } -> tensor<2x4x141x141xf32>
    %57 = tensor.empty() : tensor<2x4x141xi64>
    %58 = linalg.fill ins(%c0_i64 : i64) outs(%57 : tensor<2x4x141xi64>) -> tensor<2x4x141xi64>
    %59 = tensor.empty() : tensor<2x4x141xf32>
    %60 = linalg.fill ins(%cst_0 : f32) outs(%59 : tensor<2x4x141xf32>) -> tensor<2x4x141xf32>
    %61:2 = linalg.generic {indexing_maps = [#map4, #map12, #map12], iterator_types = ["parallel", "parallel", "parallel", "reduction"]} ins(%56 : tensor<2x4x141x141xf32>) outs(%60, %58 : tensor<2x4x141xf32>, tensor<2x4x141xi64>) {
    ^bb0(%in: f32, %out: f32, %out_39: i64):
      %106 = linalg.index 3 : index
      %107 = arith.index_cast %106 : index to i64
      %108 = arith.maximumf %in, %out : f32
      %109 = arith.cmpf ogt, %in, %out : f32
      %110 = arith.select %109, %107, %out_39 : i64
      linalg.yield %108, %110 : f32, i64
    } -> (tensor<2x4x141xf32>, tensor<2x4x141xi64>)
    %expanded_23 = tensor.expand_shape %61#0 [[0], [1], [2, 3]] output_shape [2, 4, 141, 1] : tensor<2x4x141xf32> into tensor<2x4x141x1xf32>
    %62 = linalg.generic {indexing_maps = [#map4, #map13, #map4], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%56, %expanded_23 : tensor<2x4x141x141xf32>, tensor<2x4x141x1xf32>) outs(%55 : tensor<2x4x141x141xf32>) {
    ^bb0(%in: f32, %in_39: f32, %out: f32):
      %106 = arith.subf %in, %in_39 : f32
      linalg.yield %106 : f32
    } -> tensor<2x4x141x141xf32>
    %63 = linalg.generic {indexing_maps = [#map4, #map4], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%62 : tensor<2x4x141x141xf32>) outs(%55 : tensor<2x4x141x141xf32>) {
    ^bb0(%in: f32, %out: f32):
      %106 = math.exp %in : f32
      linalg.yield %106 : f32
    } -> tensor<2x4x141x141xf32>
    %64 = tensor.empty() : tensor<2x4x141x1xf32>
    %65 = linalg.fill ins(%cst : f32) outs(%64 : tensor<2x4x141x1xf32>) -> tensor<2x4x141x1xf32>
    %66 = linalg.generic {indexing_maps = [#map4, #map13], iterator_types = ["parallel", "parallel", "parallel", "reduction"]} ins(%63 : tensor<2x4x141x141xf32>) outs(%65 : tensor<2x4x141x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %106 = arith.addf %in, %out : f32
      linalg.yield %106 : f32
    } -> tensor<2x4x141x1xf32>
    %67 = linalg.generic {indexing_maps = [#map4, #map13, #map4], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%63, %66 : tensor<2x4x141x141xf32>, tensor<2x4x141x1xf32>) outs(%55 : tensor<2x4x141x141xf32>) {
    ^bb0(%in: f32, %in_39: f32, %out: f32):
      %106 = arith.divf %in, %in_39 : f32
      linalg.yield %106 : f32
    } -> tensor<2x4x141x141xf32>
    %68 = linalg.generic {indexing_maps = [#map4, #map4], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%67 : tensor<2x4x141x141xf32>) outs(%50 : tensor<2x4x141x141xbf16>) {
    ^bb0(%in: f32, %out: bf16):
      %106 = arith.truncf %in : f32 to bf16
      linalg.yield %106 : bf16
    } -> tensor<2x4x141x141xbf16>
    %collapsed_24 = tensor.collapse_shape %68 [[0, 1], [2], [3]] : tensor<2x4x141x141xbf16> into tensor<8x141x141xbf16>
    %collapsed_25 = tensor.collapse_shape %41 [[0, 1, 2], [3], [4]] : tensor<2x2x2x141x64xbf16> into tensor<8x141x64xbf16>
    %69 = tensor.empty() : tensor<8x141x64xf32>
    %70 = linalg.fill ins(%cst : f32) outs(%69 : tensor<8x141x64xf32>) -> tensor<8x141x64xf32>
    %71 = linalg.batch_matmul ins(%collapsed_24, %collapsed_25 : tensor<8x141x141xbf16>, tensor<8x141x64xbf16>) outs(%70 : tensor<8x141x64xf32>) -> tensor<8x141x64xf32>
    %72 = tensor.empty() : tensor<8x141x64xbf16>
    %73 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel", "parallel", "parallel"]} ins(%71 : tensor<8x141x64xf32>) outs(%72 : tensor<8x141x64xbf16>) {
    ^bb0(%in: f32, %out: bf16):
      %106 = arith.truncf %in : f32 to bf16
      linalg.yield %106 : bf16
    } -> tensor<8x141x64xbf16>
    %expanded_26 = tensor.expand_shape %73 [[0, 1], [2], [3]] output_shape [2, 4, 141, 64] : tensor<8x141x64xbf16> into tensor<2x4x141x64xbf16>
    %74 = tensor.empty() : tensor<2x141x4x64xbf16>
    %transposed_27 = linalg.transpose ins(%expanded_26 : tensor<2x4x141x64xbf16>) outs(%74 : tensor<2x141x4x64xbf16>) permutation = [0, 2, 1, 3] 
    %transposed_28 = linalg.transpose ins(%arg7 : tensor<256x256xbf16>) outs(%13 : tensor<256x256xbf16>) permutation = [1, 0] 
    %collapsed_29 = tensor.collapse_shape %transposed_27 [[0, 1], [2, 3]] : tensor<2x141x4x64xbf16> into tensor<282x256xbf16>
    %75 = linalg.matmul ins(%collapsed_29, %transposed_28 : tensor<282x256xbf16>, tensor<256x256xbf16>) outs(%15 : tensor<282x256xf32>) -> tensor<282x256xf32>
    %76 = linalg.generic {indexing_maps = [#map3, #map3], iterator_types = ["parallel", "parallel"]} ins(%75 : tensor<282x256xf32>) outs(%17 : tensor<282x256xbf16>) {
    ^bb0(%in: f32, %out: bf16):
      %106 = arith.truncf %in : f32 to bf16
      linalg.yield %106 : bf16
    } -> tensor<282x256xbf16>
    %expanded_30 = tensor.expand_shape %76 [[0, 1], [2]] output_shape [2, 141, 256] : tensor<282x256xbf16> into tensor<2x141x256xbf16>
    %77 = linalg.generic {indexing_maps = [#map, #map, #map], iterator_types = ["parallel", "parallel", "parallel"]} ins(%arg0, %expanded_30 : tensor<2x141x256xbf16>, tensor<2x141x256xbf16>) outs(%10 : tensor<2x141x256xbf16>) {
    ^bb0(%in: bf16, %in_39: bf16, %out: bf16):
      %106 = arith.addf %in, %in_39 : bf16
      linalg.yield %106 : bf16
    } -> tensor<2x141x256xbf16>
    %78 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel", "parallel", "parallel"]} ins(%77 : tensor<2x141x256xbf16>) outs(%0 : tensor<2x141x256xf32>) {
    ^bb0(%in: bf16, %out: f32):
      %106 = arith.extf %in : bf16 to f32
      linalg.yield %106 : f32
    } -> tensor<2x141x256xf32>
    %79 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel", "parallel", "parallel"]} ins(%78 : tensor<2x141x256xf32>) outs(%0 : tensor<2x141x256xf32>) {
    ^bb0(%in: f32, %out: f32):
      %106 = math.fpowi %in, %c2_i64 : f32, i64
      linalg.yield %106 : f32
    } -> tensor<2x141x256xf32>
    %80 = linalg.generic {indexing_maps = [#map, #map1], iterator_types = ["parallel", "parallel", "reduction"]} ins(%79 : tensor<2x141x256xf32>) outs(%4 : tensor<2x141x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %106 = arith.addf %in, %out : f32
      linalg.yield %106 : f32
    } -> tensor<2x141x1xf32>
    %81 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel", "parallel", "parallel"]} ins(%80 : tensor<2x141x1xf32>) outs(%3 : tensor<2x141x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %106 = arith.divf %in, %cst_4 : f32
      linalg.yield %106 : f32
    } -> tensor<2x141x1xf32>
    %82 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel", "parallel", "parallel"]} ins(%81 : tensor<2x141x1xf32>) outs(%3 : tensor<2x141x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %106 = arith.truncf %cst_3 : f64 to f32
      %107 = arith.addf %in, %106 : f32
      linalg.yield %107 : f32
    } -> tensor<2x141x1xf32>
    %83 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel", "parallel", "parallel"]} ins(%82 : tensor<2x141x1xf32>) outs(%3 : tensor<2x141x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %106 = math.rsqrt %in : f32
      linalg.yield %106 : f32
    } -> tensor<2x141x1xf32>
    %84 = linalg.generic {indexing_maps = [#map, #map1, #map], iterator_types = ["parallel", "parallel", "parallel"]} ins(%78, %83 : tensor<2x141x256xf32>, tensor<2x141x1xf32>) outs(%0 : tensor<2x141x256xf32>) {
    ^bb0(%in: f32, %in_39: f32, %out: f32):
      %106 = arith.mulf %in, %in_39 : f32
      linalg.yield %106 : f32
    } -> tensor<2x141x256xf32>
    %85 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel", "parallel", "parallel"]} ins(%84 : tensor<2x141x256xf32>) outs(%10 : tensor<2x141x256xbf16>) {
    ^bb0(%in: f32, %out: bf16):
      %106 = arith.truncf %in : f32 to bf16
      linalg.yield %106 : bf16
    } -> tensor<2x141x256xbf16>
    %86 = linalg.generic {indexing_maps = [#map2, #map, #map], iterator_types = ["parallel", "parallel", "parallel"]} ins(%arg8, %85 : tensor<256xbf16>, tensor<2x141x256xbf16>) outs(%10 : tensor<2x141x256xbf16>) {
    ^bb0(%in: bf16, %in_39: bf16, %out: bf16):
      %106 = arith.mulf %in, %in_39 : bf16
      linalg.yield %106 : bf16
    } -> tensor<2x141x256xbf16>
    %87 = tensor.empty() : tensor<256x360xbf16>
    %transposed_31 = linalg.transpose ins(%arg9 : tensor<360x256xbf16>) outs(%87 : tensor<256x360xbf16>) permutation = [1, 0] 
    %collapsed_32 = tensor.collapse_shape %86 [[0, 1], [2]] : tensor<2x141x256xbf16> into tensor<282x256xbf16>
    %88 = tensor.empty() : tensor<282x360xf32>
    %89 = linalg.fill ins(%cst : f32) outs(%88 : tensor<282x360xf32>) -> tensor<282x360xf32>
    %90 = linalg.matmul ins(%collapsed_32, %transposed_31 : tensor<282x256xbf16>, tensor<256x360xbf16>) outs(%89 : tensor<282x360xf32>) -> tensor<282x360xf32>
    %91 = tensor.empty() : tensor<282x360xbf16>
    %92 = linalg.generic {indexing_maps = [#map3, #map3], iterator_types = ["parallel", "parallel"]} ins(%90 : tensor<282x360xf32>) outs(%91 : tensor<282x360xbf16>) {
    ^bb0(%in: f32, %out: bf16):
      %106 = arith.truncf %in : f32 to bf16
      linalg.yield %106 : bf16
    } -> tensor<282x360xbf16>
    %expanded_33 = tensor.expand_shape %92 [[0, 1], [2]] output_shape [2, 141, 360] : tensor<282x360xbf16> into tensor<2x141x360xbf16>
    %93 = tensor.empty() : tensor<2x141x360xf32>
    %94 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel", "parallel", "parallel"]} ins(%expanded_33 : tensor<2x141x360xbf16>) outs(%93 : tensor<2x141x360xf32>) {
    ^bb0(%in: bf16, %out: f32):
      %106 = arith.extf %in : bf16 to f32
      linalg.yield %106 : f32
    } -> tensor<2x141x360xf32>
    %95 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel", "parallel", "parallel"]} ins(%94 : tensor<2x141x360xf32>) outs(%93 : tensor<2x141x360xf32>) {
    ^bb0(%in: f32, %out: f32):
      %106 = arith.negf %in : f32
      %107 = math.exp %106 : f32
      %108 = arith.addf %107, %cst_1 : f32
      %109 = arith.divf %cst_1, %108 : f32
      linalg.yield %109 : f32
    } -> tensor<2x141x360xf32>
    %96 = linalg.generic {indexing_maps = [#map, #map, #map], iterator_types = ["parallel", "parallel", "parallel"]} ins(%94, %95 : tensor<2x141x360xf32>, tensor<2x141x360xf32>) outs(%93 : tensor<2x141x360xf32>) {
    ^bb0(%in: f32, %in_39: f32, %out: f32):
      %106 = arith.mulf %in, %in_39 : f32
      linalg.yield %106 : f32
    } -> tensor<2x141x360xf32>
    %97 = tensor.empty() : tensor<2x141x360xbf16>
    %98 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel", "parallel", "parallel"]} ins(%96 : tensor<2x141x360xf32>) outs(%97 : tensor<2x141x360xbf16>) {
    ^bb0(%in: f32, %out: bf16):
      %106 = arith.truncf %in : f32 to bf16
      linalg.yield %106 : bf16
    } -> tensor<2x141x360xbf16>
    %transposed_34 = linalg.transpose ins(%arg10 : tensor<360x256xbf16>) outs(%87 : tensor<256x360xbf16>) permutation = [1, 0] 
    %99 = linalg.matmul ins(%collapsed_32, %transposed_34 : tensor<282x256xbf16>, tensor<256x360xbf16>) outs(%89 : tensor<282x360xf32>) -> tensor<282x360xf32>
    %100 = linalg.generic {indexing_maps = [#map3, #map3], iterator_types = ["parallel", "parallel"]} ins(%99 : tensor<282x360xf32>) outs(%91 : tensor<282x360xbf16>) {
    ^bb0(%in: f32, %out: bf16):
      %106 = arith.truncf %in : f32 to bf16
      linalg.yield %106 : bf16
    } -> tensor<282x360xbf16>
    %expanded_35 = tensor.expand_shape %100 [[0, 1], [2]] output_shape [2, 141, 360] : tensor<282x360xbf16> into tensor<2x141x360xbf16>
    %101 = linalg.generic {indexing_maps = [#map, #map, #map], iterator_types = ["parallel", "parallel", "parallel"]} ins(%98, %expanded_35 : tensor<2x141x360xbf16>, tensor<2x141x360xbf16>) outs(%97 : tensor<2x141x360xbf16>) {
    ^bb0(%in: bf16, %in_39: bf16, %out: bf16):
      %106 = arith.mulf %in, %in_39 : bf16
      linalg.yield %106 : bf16
    } -> tensor<2x141x360xbf16>
    %102 = tensor.empty() : tensor<360x256xbf16>
    %transposed_36 = linalg.transpose ins(%arg11 : tensor<256x360xbf16>) outs(%102 : tensor<360x256xbf16>) permutation = [1, 0] 
    %collapsed_37 = tensor.collapse_shape %101 [[0, 1], [2]] : tensor<2x141x360xbf16> into tensor<282x360xbf16>
    %103 = linalg.matmul ins(%collapsed_37, %transposed_36 : tensor<282x360xbf16>, tensor<360x256xbf16>) outs(%15 : tensor<282x256xf32>) -> tensor<282x256xf32>
    %104 = linalg.generic {indexing_maps = [#map3, #map3], iterator_types = ["parallel", "parallel"]} ins(%103 : tensor<282x256xf32>) outs(%17 : tensor<282x256xbf16>) {
    ^bb0(%in: f32, %out: bf16):
      %106 = arith.truncf %in : f32 to bf16
      linalg.yield %106 : bf16
    } -> tensor<282x256xbf16>
    %expanded_38 = tensor.expand_shape %104 [[0, 1], [2]] output_shape [2, 141, 256] : tensor<282x256xbf16> into tensor<2x141x256xbf16>
    %105 = linalg.generic {indexing_maps = [#map, #map, #map], iterator_types = ["parallel", "parallel", "parallel"]} ins(%77, %expanded_38 : tensor<2x141x256xbf16>, tensor<2x141x256xbf16>) outs(%10 : tensor<2x141x256xbf16>) {
    ^bb0(%in: bf16, %in_39: bf16, %out: bf16):
      %106 = arith.addf %in, %in_39 : bf16
      linalg.yield %106 : bf16
    } -> tensor<2x141x256xbf16>
    return %105 : tensor<2x141x256xbf16>
  }
}
