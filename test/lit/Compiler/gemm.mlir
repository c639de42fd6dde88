// What the schedule and the lowering make of the example. Its results are
// checked in test/python/compiler.

// RUN: gpuc compile %examples/gemm.mlir --emit pipe -o %t.mlir
// RUN: FileCheck %s --check-prefix=PIPE < %t.mlir
// RUN: gpuc compile %examples/gemm.mlir --emit ptx | FileCheck %s --check-prefix=PTX

// Each level parses, and the pipeline takes it from there.
// RUN: gpuc compile %t.mlir --emit ptx | FileCheck %s --check-prefix=PTX
// RUN: gpuc-opt %examples/gemm.mlir --gpuc-layouts | gpuc-opt --gpuc-scheduling \
// RUN:   | gpuc-opt --gpuc-lowering -o %t.nvvm.mlir
// RUN: gpuc compile %t.nvvm.mlir --emit ptx | FileCheck %s --check-prefix=PTX
// RUN: gpuc-opt %examples/gemm.mlir --gpuc-pipeline=target=sm_90a | FileCheck %s --check-prefix=NVVM

// PIPE: tile.launch persistent
// PIPE-SAME: interval = 1024 {{.*}} limit = {{.*}}tensor core{{.*}} schedule = "optimal"
// PIPE: %[[TILES:.*]] = pipe.channel depth 4 guards(%{{.*}}, %{{.*}} :

// The previous MMA is awaited, and its operands released, behind the next one.
// PIPE: pipe.role "compute" threads 256 registers 232
// PIPE: scf.for {{.*}} iter_args(%[[ACC:.*]] = %{{.*}}, %[[PREVIOUS:.*]] = %{{.*}}) ->
// PIPE-NEXT: pipe.wait %[[TILES]]
// PIPE-NEXT: pipe.mma {{.*}}, %[[ACC]] :
// PIPE-NEXT: pipe.await %[[ACC]]
// PIPE-NEXT: pipe.release %[[TILES]][%[[PREVIOUS]]]

// PIPE: pipe.role "load" threads 1 registers 40
// PIPE: pipe.acquire %[[TILES]]
// PIPE-NEXT: pipe.copy_in
// PIPE: pipe.role "store" threads 1 registers 40
// PIPE: pipe.copy_out

// NVVM: pipe.dispatch @gemm_kernel
// NVVM: llvm.func @gemm_kernel

// PTX: .target sm_90a
// PTX-DAG: setmaxnreg.inc.sync.aligned.u32 232
// PTX-DAG: setmaxnreg.dec.sync.aligned.u32 40
// PTX-DAG: wgmma.mma_async.sync.aligned.m64n256k16.f32.bf16.bf16
// PTX-DAG: wgmma.wait_group.sync.aligned 1
// PTX-DAG: stmatrix.sync.aligned.m8n8.x4
// PTX-DAG: cp.async.bulk.tensor.2d.shared::cta.global
// PTX-DAG: cp.async.bulk.tensor.2d.global.shared::cta
