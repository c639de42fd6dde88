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
  func.func @llama_layer(%arg0: tensor<2x2048x4096xbf16>, %arg1: tensor<2048x128xbf16>, %arg2: tensor<2048x128xbf16>, %arg3: tensor<4096xbf16>, %arg4: tensor<4096x4096xbf16>, %arg5: tensor<1024x4096xbf16>, %arg6: tensor<1024x4096xbf16>, %arg7: tensor<4096x4096xbf16>, %arg8: tensor<4096xbf16>, %arg9: tensor<14336x4096xbf16>, %arg10: tensor<14336x4096xbf16>, %arg11: tensor<4096x14336xbf16>) -> tensor<2x2048x4096xbf16> {
    %c2_i64 = arith.constant 2 : i64
    %c0_i64 = arith.constant 0 : i64
    %cst = arith.constant 0.000000e+00 : f32
    %cst_0 = arith.constant 0xFF800000 : f32
    %cst_1 = arith.constant 1.000000e+00 : f32
    %cst_2 = arith.constant dense<0xFF80> : tensor<bf16>
    %cst_3 = arith.constant 0.088388347648318447 : f64
    %cst_4 = arith.constant 9.9999999999999995E-7 : f64
    %cst_5 = arith.constant 4.096000e+03 : f32
    %0 = tensor.empty() : tensor<2x2048x4096xf32>
    %1 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel", "parallel", "parallel"]} ins(%arg0 : tensor<2x2048x4096xbf16>) outs(%0 : tensor<2x2048x4096xf32>) {
    ^bb0(%in: bf16, %out: f32):
      %103 = arith.extf %in : bf16 to f32
      linalg.yield %103 : f32
    } -> tensor<2x2048x4096xf32>
    %2 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel", "parallel", "parallel"]} ins(%1 : tensor<2x2048x4096xf32>) outs(%0 : tensor<2x2048x4096xf32>) {
    ^bb0(%in: f32, %out: f32):
      %103 = math.fpowi %in, %c2_i64 : f32, i64
      linalg.yield %103 : f32
    } -> tensor<2x2048x4096xf32>
    %3 = tensor.empty() : tensor<2x2048x1xf32>
    %4 = linalg.fill ins(%cst : f32) outs(%3 : tensor<2x2048x1xf32>) -> tensor<2x2048x1xf32>
    %5 = linalg.generic {indexing_maps = [#map, #map1], iterator_types = ["parallel", "parallel", "reduction"]} ins(%2 : tensor<2x2048x4096xf32>) outs(%4 : tensor<2x2048x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %103 = arith.addf %in, %out : f32
      linalg.yield %103 : f32
    } -> tensor<2x2048x1xf32>
    %6 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel", "parallel", "parallel"]} ins(%5 : tensor<2x2048x1xf32>) outs(%3 : tensor<2x2048x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %103 = arith.divf %in, %cst_5 : f32
      linalg.yield %103 : f32
    } -> tensor<2x2048x1xf32>
    %7 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel", "parallel", "parallel"]} ins(%6 : tensor<2x2048x1xf32>) outs(%3 : tensor<2x2048x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %103 = arith.truncf %cst_4 : f64 to f32
      %104 = arith.addf %in, %103 : f32
      linalg.yield %104 : f32
    } -> tensor<2x2048x1xf32>
    %8 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel", "parallel", "parallel"]} ins(%7 : tensor<2x2048x1xf32>) outs(%3 : tensor<2x2048x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %103 = math.rsqrt %in : f32
      linalg.yield %103 : f32
    } -> tensor<2x2048x1xf32>
    %9 = linalg.generic {indexing_maps = [#map, #map1, #map], iterator_types = ["parallel", "parallel", "parallel"]} ins(%1, %8 : tensor<2x2048x4096xf32>, tensor<2x2048x1xf32>) outs(%0 : tensor<2x2048x4096xf32>) {
    ^bb0(%in: f32, %in_39: f32, %out: f32):
      %103 = arith.mulf %in, %in_39 : f32
      linalg.yield %103 : f32
    } -> tensor<2x2048x4096xf32>
    %10 = tensor.empty() : tensor<2x2048x4096xbf16>
    %11 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel", "parallel", "parallel"]} ins(%9 : tensor<2x2048x4096xf32>) outs(%10 : tensor<2x2048x4096xbf16>) {
    ^bb0(%in: f32, %out: bf16):
      %103 = arith.truncf %in : f32 to bf16
      linalg.yield %103 : bf16
    } -> tensor<2x2048x4096xbf16>
    %12 = linalg.generic {indexing_maps = [#map2, #map, #map], iterator_types = ["parallel", "parallel", "parallel"]} ins(%arg3, %11 : tensor<4096xbf16>, tensor<2x2048x4096xbf16>) outs(%10 : tensor<2x2048x4096xbf16>) {
    ^bb0(%in: bf16, %in_39: bf16, %out: bf16):
      %103 = arith.mulf %in, %in_39 : bf16
      linalg.yield %103 : bf16
    } -> tensor<2x2048x4096xbf16>
    %13 = tensor.empty() : tensor<4096x4096xbf16>
    %transposed = linalg.transpose ins(%arg4 : tensor<4096x4096xbf16>) outs(%13 : tensor<4096x4096xbf16>) permutation = [1, 0] 
    %collapsed = tensor.collapse_shape %12 [[0, 1], [2]] : tensor<2x2048x4096xbf16> into tensor<4096x4096xbf16>
    %14 = tensor.empty() : tensor<4096x4096xf32>
    %15 = linalg.fill ins(%cst : f32) outs(%14 : tensor<4096x4096xf32>) -> tensor<4096x4096xf32>
    %16 = linalg.matmul ins(%collapsed, %transposed : tensor<4096x4096xbf16>, tensor<4096x4096xbf16>) outs(%15 : tensor<4096x4096xf32>) -> tensor<4096x4096xf32>
    %17 = linalg.generic {indexing_maps = [#map3, #map3], iterator_types = ["parallel", "parallel"]} ins(%16 : tensor<4096x4096xf32>) outs(%13 : tensor<4096x4096xbf16>) {
    ^bb0(%in: f32, %out: bf16):
      %103 = arith.truncf %in : f32 to bf16
      linalg.yield %103 : bf16
    } -> tensor<4096x4096xbf16>
    %expanded = tensor.expand_shape %17 [[0, 1], [2, 3]] output_shape [2, 2048, 32, 128] : tensor<4096x4096xbf16> into tensor<2x2048x32x128xbf16>
    %18 = tensor.empty() : tensor<2x32x2048x128xbf16>
    %transposed_6 = linalg.transpose ins(%expanded : tensor<2x2048x32x128xbf16>) outs(%18 : tensor<2x32x2048x128xbf16>) permutation = [0, 2, 1, 3] 
    %19 = tensor.empty() : tensor<4096x1024xbf16>
    %transposed_7 = linalg.transpose ins(%arg5 : tensor<1024x4096xbf16>) outs(%19 : tensor<4096x1024xbf16>) permutation = [1, 0] 
    %20 = tensor.empty() : tensor<4096x1024xf32>
    %21 = linalg.fill ins(%cst : f32) outs(%20 : tensor<4096x1024xf32>) -> tensor<4096x1024xf32>
    %22 = linalg.matmul ins(%collapsed, %transposed_7 : tensor<4096x4096xbf16>, tensor<4096x1024xbf16>) outs(%21 : tensor<4096x1024xf32>) -> tensor<4096x1024xf32>
    %23 = linalg.generic {indexing_maps = [#map3, #map3], iterator_types = ["parallel", "parallel"]} ins(%22 : tensor<4096x1024xf32>) outs(%19 : tensor<4096x1024xbf16>) {
    ^bb0(%in: f32, %out: bf16):
      %103 = arith.truncf %in : f32 to bf16
      linalg.yield %103 : bf16
    } -> tensor<4096x1024xbf16>
    %expanded_8 = tensor.expand_shape %23 [[0, 1], [2, 3]] output_shape [2, 2048, 8, 128] : tensor<4096x1024xbf16> into tensor<2x2048x8x128xbf16>
    %24 = tensor.empty() : tensor<2x8x2048x128xbf16>
    %transposed_9 = linalg.transpose ins(%expanded_8 : tensor<2x2048x8x128xbf16>) outs(%24 : tensor<2x8x2048x128xbf16>) permutation = [0, 2, 1, 3] 
    %transposed_10 = linalg.transpose ins(%arg6 : tensor<1024x4096xbf16>) outs(%19 : tensor<4096x1024xbf16>) permutation = [1, 0] 
    %25 = linalg.matmul ins(%collapsed, %transposed_10 : tensor<4096x4096xbf16>, tensor<4096x1024xbf16>) outs(%21 : tensor<4096x1024xf32>) -> tensor<4096x1024xf32>
    %26 = linalg.generic {indexing_maps = [#map3, #map3], iterator_types = ["parallel", "parallel"]} ins(%25 : tensor<4096x1024xf32>) outs(%19 : tensor<4096x1024xbf16>) {
    ^bb0(%in: f32, %out: bf16):
      %103 = arith.truncf %in : f32 to bf16
      linalg.yield %103 : bf16
    } -> tensor<4096x1024xbf16>
    %expanded_11 = tensor.expand_shape %26 [[0, 1], [2, 3]] output_shape [2, 2048, 8, 128] : tensor<4096x1024xbf16> into tensor<2x2048x8x128xbf16>
    %transposed_12 = linalg.transpose ins(%expanded_11 : tensor<2x2048x8x128xbf16>) outs(%24 : tensor<2x8x2048x128xbf16>) permutation = [0, 2, 1, 3] 
    %27 = linalg.generic {indexing_maps = [#map4, #map5, #map4], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%transposed_6, %arg1 : tensor<2x32x2048x128xbf16>, tensor<2048x128xbf16>) outs(%18 : tensor<2x32x2048x128xbf16>) {
    ^bb0(%in: bf16, %in_39: bf16, %out: bf16):
      %103 = arith.mulf %in, %in_39 : bf16
      linalg.yield %103 : bf16
    } -> tensor<2x32x2048x128xbf16>
    %extracted_slice = tensor.extract_slice %transposed_6[0, 0, 0, 64] [2, 32, 2048, 64] [1, 1, 1, 1] : tensor<2x32x2048x128xbf16> to tensor<2x32x2048x64xbf16>
    %28 = tensor.empty() : tensor<2x32x2048x64xbf16>
    %29 = linalg.generic {indexing_maps = [#map4, #map4], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%extracted_slice : tensor<2x32x2048x64xbf16>) outs(%28 : tensor<2x32x2048x64xbf16>) {
    ^bb0(%in: bf16, %out: bf16):
      %103 = arith.negf %in : bf16
      linalg.yield %103 : bf16
    } -> tensor<2x32x2048x64xbf16>
    %extracted_slice_13 = tensor.extract_slice %transposed_6[0, 0, 0, 0] [2, 32, 2048, 64] [1, 1, 1, 1] : tensor<2x32x2048x128xbf16> to tensor<2x32x2048x64xbf16>
    %concat = tensor.concat dim(3) %29, %extracted_slice_13 : (tensor<2x32x2048x64xbf16>, tensor<2x32x2048x64xbf16>) -> tensor<2x32x2048x128xbf16>
    %30 = linalg.generic {indexing_maps = [#map4, #map5, #map4], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%concat, %arg2 : tensor<2x32x2048x128xbf16>, tensor<2048x128xbf16>) outs(%18 : tensor<2x32x2048x128xbf16>) {
    ^bb0(%in: bf16, %in_39: bf16, %out: bf16):
      %103 = arith.mulf %in, %in_39 : bf16
      linalg.yield %103 : bf16
    } -> tensor<2x32x2048x128xbf16>
    %31 = linalg.generic {indexing_maps = [#map4, #map4, #map4], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%27, %30 : tensor<2x32x2048x128xbf16>, tensor<2x32x2048x128xbf16>) outs(%18 : tensor<2x32x2048x128xbf16>) {
    ^bb0(%in: bf16, %in_39: bf16, %out: bf16):
      %103 = arith.addf %in, %in_39 : bf16
      linalg.yield %103 : bf16
    } -> tensor<2x32x2048x128xbf16>
    %32 = linalg.generic {indexing_maps = [#map4, #map5, #map4], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%transposed_9, %arg1 : tensor<2x8x2048x128xbf16>, tensor<2048x128xbf16>) outs(%24 : tensor<2x8x2048x128xbf16>) {
    ^bb0(%in: bf16, %in_39: bf16, %out: bf16):
      %103 = arith.mulf %in, %in_39 : bf16
      linalg.yield %103 : bf16
    } -> tensor<2x8x2048x128xbf16>
    %extracted_slice_14 = tensor.extract_slice %transposed_9[0, 0, 0, 64] [2, 8, 2048, 64] [1, 1, 1, 1] : tensor<2x8x2048x128xbf16> to tensor<2x8x2048x64xbf16>
    %33 = tensor.empty() : tensor<2x8x2048x64xbf16>
    %34 = linalg.generic {indexing_maps = [#map4, #map4], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%extracted_slice_14 : tensor<2x8x2048x64xbf16>) outs(%33 : tensor<2x8x2048x64xbf16>) {
    ^bb0(%in: bf16, %out: bf16):
      %103 = arith.negf %in : bf16
      linalg.yield %103 : bf16
    } -> tensor<2x8x2048x64xbf16>
    %extracted_slice_15 = tensor.extract_slice %transposed_9[0, 0, 0, 0] [2, 8, 2048, 64] [1, 1, 1, 1] : tensor<2x8x2048x128xbf16> to tensor<2x8x2048x64xbf16>
    %concat_16 = tensor.concat dim(3) %34, %extracted_slice_15 : (tensor<2x8x2048x64xbf16>, tensor<2x8x2048x64xbf16>) -> tensor<2x8x2048x128xbf16>
    %35 = linalg.generic {indexing_maps = [#map4, #map5, #map4], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%concat_16, %arg2 : tensor<2x8x2048x128xbf16>, tensor<2048x128xbf16>) outs(%24 : tensor<2x8x2048x128xbf16>) {
    ^bb0(%in: bf16, %in_39: bf16, %out: bf16):
      %103 = arith.mulf %in, %in_39 : bf16
      linalg.yield %103 : bf16
    } -> tensor<2x8x2048x128xbf16>
    %36 = linalg.generic {indexing_maps = [#map4, #map4, #map4], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%32, %35 : tensor<2x8x2048x128xbf16>, tensor<2x8x2048x128xbf16>) outs(%24 : tensor<2x8x2048x128xbf16>) {
    ^bb0(%in: bf16, %in_39: bf16, %out: bf16):
      %103 = arith.addf %in, %in_39 : bf16
      linalg.yield %103 : bf16
    } -> tensor<2x8x2048x128xbf16>
    %37 = tensor.empty() : tensor<2x8x4x2048x128xbf16>
    %38 = linalg.generic {indexing_maps = [#map6, #map7], iterator_types = ["parallel", "parallel", "parallel", "parallel", "parallel"]} ins(%36 : tensor<2x8x2048x128xbf16>) outs(%37 : tensor<2x8x4x2048x128xbf16>) {
    ^bb0(%in: bf16, %out: bf16):
      linalg.yield %in : bf16
    } -> tensor<2x8x4x2048x128xbf16>
    %collapsed_17 = tensor.collapse_shape %38 [[0], [1, 2], [3], [4]] : tensor<2x8x4x2048x128xbf16> into tensor<2x32x2048x128xbf16>
    %39 = linalg.generic {indexing_maps = [#map6, #map7], iterator_types = ["parallel", "parallel", "parallel", "parallel", "parallel"]} ins(%transposed_12 : tensor<2x8x2048x128xbf16>) outs(%37 : tensor<2x8x4x2048x128xbf16>) {
    ^bb0(%in: bf16, %out: bf16):
      linalg.yield %in : bf16
    } -> tensor<2x8x4x2048x128xbf16>
    %40 = tensor.empty() : tensor<2048xi64>
    %41 = linalg.generic {indexing_maps = [#map8], iterator_types = ["parallel"]} outs(%40 : tensor<2048xi64>) {
    ^bb0(%out: i64):
      %103 = linalg.index 0 : index
      %104 = arith.index_cast %103 : index to i64
      linalg.yield %104 : i64
    } -> tensor<2048xi64>
    %42 = tensor.empty() : tensor<2x32x128x2048xbf16>
    %transposed_18 = linalg.transpose ins(%collapsed_17 : tensor<2x32x2048x128xbf16>) outs(%42 : tensor<2x32x128x2048xbf16>) permutation = [0, 1, 3, 2] 
    %collapsed_19 = tensor.collapse_shape %31 [[0, 1], [2], [3]] : tensor<2x32x2048x128xbf16> into tensor<64x2048x128xbf16>
    %collapsed_20 = tensor.collapse_shape %transposed_18 [[0, 1], [2], [3]] : tensor<2x32x128x2048xbf16> into tensor<64x128x2048xbf16>
    %43 = tensor.empty() : tensor<64x2048x2048xf32>
    %44 = linalg.fill ins(%cst : f32) outs(%43 : tensor<64x2048x2048xf32>) -> tensor<64x2048x2048xf32>
    %45 = linalg.batch_matmul ins(%collapsed_19, %collapsed_20 : tensor<64x2048x128xbf16>, tensor<64x128x2048xbf16>) outs(%44 : tensor<64x2048x2048xf32>) -> tensor<64x2048x2048xf32>
    %46 = tensor.empty() : tensor<64x2048x2048xbf16>
    %47 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel", "parallel", "parallel"]} ins(%45 : tensor<64x2048x2048xf32>) outs(%46 : tensor<64x2048x2048xbf16>) {
    ^bb0(%in: f32, %out: bf16):
      %103 = arith.truncf %in : f32 to bf16
      linalg.yield %103 : bf16
    } -> tensor<64x2048x2048xbf16>
    %expanded_21 = tensor.expand_shape %47 [[0, 1], [2], [3]] output_shape [2, 32, 2048, 2048] : tensor<64x2048x2048xbf16> into tensor<2x32x2048x2048xbf16>
    %48 = tensor.empty() : tensor<2x32x2048x2048xbf16>
    %49 = linalg.generic {indexing_maps = [#map4, #map4], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%expanded_21 : tensor<2x32x2048x2048xbf16>) outs(%48 : tensor<2x32x2048x2048xbf16>) {
    ^bb0(%in: bf16, %out: bf16):
      %103 = arith.truncf %cst_3 : f64 to bf16
      %104 = arith.mulf %in, %103 : bf16
      linalg.yield %104 : bf16
    } -> tensor<2x32x2048x2048xbf16>
    %expanded_22 = tensor.expand_shape %41 [[0, 1]] output_shape [2048, 1] : tensor<2048xi64> into tensor<2048x1xi64>
    %50 = tensor.empty() : tensor<2048x2048xi1>
    %51 = linalg.generic {indexing_maps = [#map9, #map10, #map3], iterator_types = ["parallel", "parallel"]} ins(%41, %expanded_22 : tensor<2048xi64>, tensor<2048x1xi64>) outs(%50 : tensor<2048x2048xi1>) {
    ^bb0(%in: i64, %in_39: i64, %out: i1):
      %103 = arith.cmpi sgt, %in, %in_39 : i64
      linalg.yield %103 : i1
    } -> tensor<2048x2048xi1>
    %52 = linalg.generic {indexing_maps = [#map5, #map11, #map4, #map4], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%51, %cst_2, %49 : tensor<2048x2048xi1>, tensor<bf16>, tensor<2x32x2048x2048xbf16>) outs(%48 : tensor<2x32x2048x2048xbf16>) {
    ^bb0(%in: i1, %in_39: bf16, %in_40: bf16, %out: bf16):
      %103 = arith.select %in, %in_39, %in_40 : bf16
      linalg.yield %103 : bf16
    } -> tensor<2x32x2048x2048xbf16>
    %53 = tensor.empty() : tensor<2x32x2048x2048xf32>
    %54 = linalg.generic {indexing_maps = [#map4, #map4], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%52 : tensor<2x32x2048x2048xbf16>) outs(%53 : tensor<2x32x2048x2048xf32>) {
    ^bb0(%in: bf16, %out: f32):
      %103 = arith.extf %in : bf16 to f32
      linalg.yield %103 : f32
    } -> tensor<2x32x2048x2048xf32>
    %55 = tensor.empty() : tensor<2x32x2048xi64>
    %56 = linalg.fill ins(%c0_i64 : i64) outs(%55 : tensor<2x32x2048xi64>) -> tensor<2x32x2048xi64>
    %57 = tensor.empty() : tensor<2x32x2048xf32>
    %58 = linalg.fill ins(%cst_0 : f32) outs(%57 : tensor<2x32x2048xf32>) -> tensor<2x32x2048xf32>
    %59:2 = linalg.generic {indexing_maps = [#map4, #map12, #map12], iterator_types = ["parallel", "parallel", "parallel", "reduction"]} ins(%54 : tensor<2x32x2048x2048xf32>) outs(%58, %56 : tensor<2x32x2048xf32>, tensor<2x32x2048xi64>) {
    ^bb0(%in: f32, %out: f32, %out_39: i64):
      %103 = linalg.index 3 : index
      %104 = arith.index_cast %103 : index to i64
      %105 = arith.maximumf %in, %out : f32
      %106 = arith.cmpf ogt, %in, %out : f32
      %107 = arith.select %106, %104, %out_39 : i64
      linalg.yield %105, %107 : f32, i64
    } -> (tensor<2x32x2048xf32>, tensor<2x32x2048xi64>)
    %expanded_23 = tensor.expand_shape %59#0 [[0], [1], [2, 3]] output_shape [2, 32, 2048, 1] : tensor<2x32x2048xf32> into tensor<2x32x2048x1xf32>
    %60 = linalg.generic {indexing_maps = [#map4, #map13, #map4], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%54, %expanded_23 : tensor<2x32x2048x2048xf32>, tensor<2x32x2048x1xf32>) outs(%53 : tensor<2x32x2048x2048xf32>) {
    ^bb0(%in: f32, %in_39: f32, %out: f32):
      %103 = arith.subf %in, %in_39 : f32
      linalg.yield %103 : f32
    } -> tensor<2x32x2048x2048xf32>
    %61 = linalg.generic {indexing_maps = [#map4, #map4], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%60 : tensor<2x32x2048x2048xf32>) outs(%53 : tensor<2x32x2048x2048xf32>) {
    ^bb0(%in: f32, %out: f32):
      %103 = math.exp %in : f32
      linalg.yield %103 : f32
    } -> tensor<2x32x2048x2048xf32>
    %62 = tensor.empty() : tensor<2x32x2048x1xf32>
    %63 = linalg.fill ins(%cst : f32) outs(%62 : tensor<2x32x2048x1xf32>) -> tensor<2x32x2048x1xf32>
    %64 = linalg.generic {indexing_maps = [#map4, #map13], iterator_types = ["parallel", "parallel", "parallel", "reduction"]} ins(%61 : tensor<2x32x2048x2048xf32>) outs(%63 : tensor<2x32x2048x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %103 = arith.addf %in, %out : f32
      linalg.yield %103 : f32
    } -> tensor<2x32x2048x1xf32>
    %65 = linalg.generic {indexing_maps = [#map4, #map13, #map4], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%61, %64 : tensor<2x32x2048x2048xf32>, tensor<2x32x2048x1xf32>) outs(%53 : tensor<2x32x2048x2048xf32>) {
    ^bb0(%in: f32, %in_39: f32, %out: f32):
      %103 = arith.divf %in, %in_39 : f32
      linalg.yield %103 : f32
    } -> tensor<2x32x2048x2048xf32>
    %66 = linalg.generic {indexing_maps = [#map4, #map4], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%65 : tensor<2x32x2048x2048xf32>) outs(%48 : tensor<2x32x2048x2048xbf16>) {
    ^bb0(%in: f32, %out: bf16):
      %103 = arith.truncf %in : f32 to bf16
      linalg.yield %103 : bf16
    } -> tensor<2x32x2048x2048xbf16>
    %collapsed_24 = tensor.collapse_shape %66 [[0, 1], [2], [3]] : tensor<2x32x2048x2048xbf16> into tensor<64x2048x2048xbf16>
    %collapsed_25 = tensor.collapse_shape %39 [[0, 1, 2], [3], [4]] : tensor<2x8x4x2048x128xbf16> into tensor<64x2048x128xbf16>
    %67 = tensor.empty() : tensor<64x2048x128xf32>
    %68 = linalg.fill ins(%cst : f32) outs(%67 : tensor<64x2048x128xf32>) -> tensor<64x2048x128xf32>
    %69 = linalg.batch_matmul ins(%collapsed_24, %collapsed_25 : tensor<64x2048x2048xbf16>, tensor<64x2048x128xbf16>) outs(%68 : tensor<64x2048x128xf32>) -> tensor<64x2048x128xf32>
    %70 = tensor.empty() : tensor<64x2048x128xbf16>
    %71 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel", "parallel", "parallel"]} ins(%69 : tensor<64x2048x128xf32>) outs(%70 : tensor<64x2048x128xbf16>) {
    ^bb0(%in: f32, %out: bf16):
      %103 = arith.truncf %in : f32 to bf16
      linalg.yield %103 : bf16
    } -> tensor<64x2048x128xbf16>
    %expanded_26 = tensor.expand_shape %71 [[0, 1], [2], [3]] output_shape [2, 32, 2048, 128] : tensor<64x2048x128xbf16> into tensor<2x32x2048x128xbf16>
    %72 = tensor.empty() : tensor<2x2048x32x128xbf16>
    %transposed_27 = linalg.transpose ins(%expanded_26 : tensor<2x32x2048x128xbf16>) outs(%72 : tensor<2x2048x32x128xbf16>) permutation = [0, 2, 1, 3] 
    %transposed_28 = linalg.transpose ins(%arg7 : tensor<4096x4096xbf16>) outs(%13 : tensor<4096x4096xbf16>) permutation = [1, 0] 
    %collapsed_29 = tensor.collapse_shape %transposed_27 [[0, 1], [2, 3]] : tensor<2x2048x32x128xbf16> into tensor<4096x4096xbf16>
    %73 = linalg.matmul ins(%collapsed_29, %transposed_28 : tensor<4096x4096xbf16>, tensor<4096x4096xbf16>) outs(%15 : tensor<4096x4096xf32>) -> tensor<4096x4096xf32>
    %74 = linalg.generic {indexing_maps = [#map3, #map3], iterator_types = ["parallel", "parallel"]} ins(%73 : tensor<4096x4096xf32>) outs(%13 : tensor<4096x4096xbf16>) {
    ^bb0(%in: f32, %out: bf16):
      %103 = arith.truncf %in : f32 to bf16
      linalg.yield %103 : bf16
    } -> tensor<4096x4096xbf16>
    %expanded_30 = tensor.expand_shape %74 [[0, 1], [2]] output_shape [2, 2048, 4096] : tensor<4096x4096xbf16> into tensor<2x2048x4096xbf16>
    %75 = linalg.generic {indexing_maps = [#map, #map, #map], iterator_types = ["parallel", "parallel", "parallel"]} ins(%arg0, %expanded_30 : tensor<2x2048x4096xbf16>, tensor<2x2048x4096xbf16>) outs(%10 : tensor<2x2048x4096xbf16>) {
    ^bb0(%in: bf16, %in_39: bf16, %out: bf16):
      %103 = arith.addf %in, %in_39 : bf16
      linalg.yield %103 : bf16
    } -> tensor<2x2048x4096xbf16>
    %76 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel", "parallel", "parallel"]} ins(%75 : tensor<2x2048x4096xbf16>) outs(%0 : tensor<2x2048x4096xf32>) {
    ^bb0(%in: bf16, %out: f32):
      %103 = arith.extf %in : bf16 to f32
      linalg.yield %103 : f32
    } -> tensor<2x2048x4096xf32>
    %77 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel", "parallel", "parallel"]} ins(%76 : tensor<2x2048x4096xf32>) outs(%0 : tensor<2x2048x4096xf32>) {
    ^bb0(%in: f32, %out: f32):
      %103 = math.fpowi %in, %c2_i64 : f32, i64
      linalg.yield %103 : f32
    } -> tensor<2x2048x4096xf32>
    %78 = linalg.generic {indexing_maps = [#map, #map1], iterator_types = ["parallel", "parallel", "reduction"]} ins(%77 : tensor<2x2048x4096xf32>) outs(%4 : tensor<2x2048x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %103 = arith.addf %in, %out : f32
      linalg.yield %103 : f32
    } -> tensor<2x2048x1xf32>
    %79 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel", "parallel", "parallel"]} ins(%78 : tensor<2x2048x1xf32>) outs(%3 : tensor<2x2048x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %103 = arith.divf %in, %cst_5 : f32
      linalg.yield %103 : f32
    } -> tensor<2x2048x1xf32>
    %80 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel", "parallel", "parallel"]} ins(%79 : tensor<2x2048x1xf32>) outs(%3 : tensor<2x2048x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %103 = arith.truncf %cst_4 : f64 to f32
      %104 = arith.addf %in, %103 : f32
      linalg.yield %104 : f32
    } -> tensor<2x2048x1xf32>
    %81 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel", "parallel", "parallel"]} ins(%80 : tensor<2x2048x1xf32>) outs(%3 : tensor<2x2048x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %103 = math.rsqrt %in : f32
      linalg.yield %103 : f32
    } -> tensor<2x2048x1xf32>
    %82 = linalg.generic {indexing_maps = [#map, #map1, #map], iterator_types = ["parallel", "parallel", "parallel"]} ins(%76, %81 : tensor<2x2048x4096xf32>, tensor<2x2048x1xf32>) outs(%0 : tensor<2x2048x4096xf32>) {
    ^bb0(%in: f32, %in_39: f32, %out: f32):
      %103 = arith.mulf %in, %in_39 : f32
      linalg.yield %103 : f32
    } -> tensor<2x2048x4096xf32>
    %83 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel", "parallel", "parallel"]} ins(%82 : tensor<2x2048x4096xf32>) outs(%10 : tensor<2x2048x4096xbf16>) {
    ^bb0(%in: f32, %out: bf16):
      %103 = arith.truncf %in : f32 to bf16
      linalg.yield %103 : bf16
    } -> tensor<2x2048x4096xbf16>
    %84 = linalg.generic {indexing_maps = [#map2, #map, #map], iterator_types = ["parallel", "parallel", "parallel"]} ins(%arg8, %83 : tensor<4096xbf16>, tensor<2x2048x4096xbf16>) outs(%10 : tensor<2x2048x4096xbf16>) {
    ^bb0(%in: bf16, %in_39: bf16, %out: bf16):
      %103 = arith.mulf %in, %in_39 : bf16
      linalg.yield %103 : bf16
    } -> tensor<2x2048x4096xbf16>
    %85 = tensor.empty() : tensor<4096x14336xbf16>
    %transposed_31 = linalg.transpose ins(%arg9 : tensor<14336x4096xbf16>) outs(%85 : tensor<4096x14336xbf16>) permutation = [1, 0] 
    %collapsed_32 = tensor.collapse_shape %84 [[0, 1], [2]] : tensor<2x2048x4096xbf16> into tensor<4096x4096xbf16>
    %86 = tensor.empty() : tensor<4096x14336xf32>
    %87 = linalg.fill ins(%cst : f32) outs(%86 : tensor<4096x14336xf32>) -> tensor<4096x14336xf32>
    %88 = linalg.matmul ins(%collapsed_32, %transposed_31 : tensor<4096x4096xbf16>, tensor<4096x14336xbf16>) outs(%87 : tensor<4096x14336xf32>) -> tensor<4096x14336xf32>
    %89 = linalg.generic {indexing_maps = [#map3, #map3], iterator_types = ["parallel", "parallel"]} ins(%88 : tensor<4096x14336xf32>) outs(%85 : tensor<4096x14336xbf16>) {
    ^bb0(%in: f32, %out: bf16):
      %103 = arith.truncf %in : f32 to bf16
      linalg.yield %103 : bf16
    } -> tensor<4096x14336xbf16>
    %expanded_33 = tensor.expand_shape %89 [[0, 1], [2]] output_shape [2, 2048, 14336] : tensor<4096x14336xbf16> into tensor<2x2048x14336xbf16>
    %90 = tensor.empty() : tensor<2x2048x14336xf32>
    %91 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel", "parallel", "parallel"]} ins(%expanded_33 : tensor<2x2048x14336xbf16>) outs(%90 : tensor<2x2048x14336xf32>) {
    ^bb0(%in: bf16, %out: f32):
      %103 = arith.extf %in : bf16 to f32
      linalg.yield %103 : f32
    } -> tensor<2x2048x14336xf32>
    %92 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel", "parallel", "parallel"]} ins(%91 : tensor<2x2048x14336xf32>) outs(%90 : tensor<2x2048x14336xf32>) {
    ^bb0(%in: f32, %out: f32):
      %103 = arith.negf %in : f32
      %104 = math.exp %103 : f32
      %105 = arith.addf %104, %cst_1 : f32
      %106 = arith.divf %cst_1, %105 : f32
      linalg.yield %106 : f32
    } -> tensor<2x2048x14336xf32>
    %93 = linalg.generic {indexing_maps = [#map, #map, #map], iterator_types = ["parallel", "parallel", "parallel"]} ins(%91, %92 : tensor<2x2048x14336xf32>, tensor<2x2048x14336xf32>) outs(%90 : tensor<2x2048x14336xf32>) {
    ^bb0(%in: f32, %in_39: f32, %out: f32):
      %103 = arith.mulf %in, %in_39 : f32
      linalg.yield %103 : f32
    } -> tensor<2x2048x14336xf32>
    %94 = tensor.empty() : tensor<2x2048x14336xbf16>
    %95 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel", "parallel", "parallel"]} ins(%93 : tensor<2x2048x14336xf32>) outs(%94 : tensor<2x2048x14336xbf16>) {
    ^bb0(%in: f32, %out: bf16):
      %103 = arith.truncf %in : f32 to bf16
      linalg.yield %103 : bf16
    } -> tensor<2x2048x14336xbf16>
    %transposed_34 = linalg.transpose ins(%arg10 : tensor<14336x4096xbf16>) outs(%85 : tensor<4096x14336xbf16>) permutation = [1, 0] 
    %96 = linalg.matmul ins(%collapsed_32, %transposed_34 : tensor<4096x4096xbf16>, tensor<4096x14336xbf16>) outs(%87 : tensor<4096x14336xf32>) -> tensor<4096x14336xf32>
    %97 = linalg.generic {indexing_maps = [#map3, #map3], iterator_types = ["parallel", "parallel"]} ins(%96 : tensor<4096x14336xf32>) outs(%85 : tensor<4096x14336xbf16>) {
    ^bb0(%in: f32, %out: bf16):
      %103 = arith.truncf %in : f32 to bf16
      linalg.yield %103 : bf16
    } -> tensor<4096x14336xbf16>
    %expanded_35 = tensor.expand_shape %97 [[0, 1], [2]] output_shape [2, 2048, 14336] : tensor<4096x14336xbf16> into tensor<2x2048x14336xbf16>
    %98 = linalg.generic {indexing_maps = [#map, #map, #map], iterator_types = ["parallel", "parallel", "parallel"]} ins(%95, %expanded_35 : tensor<2x2048x14336xbf16>, tensor<2x2048x14336xbf16>) outs(%94 : tensor<2x2048x14336xbf16>) {
    ^bb0(%in: bf16, %in_39: bf16, %out: bf16):
      %103 = arith.mulf %in, %in_39 : bf16
      linalg.yield %103 : bf16
    } -> tensor<2x2048x14336xbf16>
    %99 = tensor.empty() : tensor<14336x4096xbf16>
    %transposed_36 = linalg.transpose ins(%arg11 : tensor<4096x14336xbf16>) outs(%99 : tensor<14336x4096xbf16>) permutation = [1, 0] 
    %collapsed_37 = tensor.collapse_shape %98 [[0, 1], [2]] : tensor<2x2048x14336xbf16> into tensor<4096x14336xbf16>
    %100 = linalg.matmul ins(%collapsed_37, %transposed_36 : tensor<4096x14336xbf16>, tensor<14336x4096xbf16>) outs(%15 : tensor<4096x4096xf32>) -> tensor<4096x4096xf32>
    %101 = linalg.generic {indexing_maps = [#map3, #map3], iterator_types = ["parallel", "parallel"]} ins(%100 : tensor<4096x4096xf32>) outs(%13 : tensor<4096x4096xbf16>) {
    ^bb0(%in: f32, %out: bf16):
      %103 = arith.truncf %in : f32 to bf16
      linalg.yield %103 : bf16
    } -> tensor<4096x4096xbf16>
    %expanded_38 = tensor.expand_shape %101 [[0, 1], [2]] output_shape [2, 2048, 4096] : tensor<4096x4096xbf16> into tensor<2x2048x4096xbf16>
    %102 = linalg.generic {indexing_maps = [#map, #map, #map], iterator_types = ["parallel", "parallel", "parallel"]} ins(%75, %expanded_38 : tensor<2x2048x4096xbf16>, tensor<2x2048x4096xbf16>) outs(%10 : tensor<2x2048x4096xbf16>) {
    ^bb0(%in: bf16, %in_39: bf16, %out: bf16):
      %103 = arith.addf %in, %in_39 : bf16
      linalg.yield %103 : bf16
    } -> tensor<2x2048x4096xbf16>
    return %102 : tensor<2x2048x4096xbf16>
  }
}
