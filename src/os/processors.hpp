#pragma once

namespace onnx_opt {

/// The cores that this process may run on; at least 1.
int available_cores();

enum class X86Vectors { Baseline, Avx2WithFma, Avx512 };
/// The widest that the processor has and the system saves. Baseline on other processors. AVX-512
/// means its parts F, DQ, BW and VL.
X86Vectors widest_x86_vectors();

}  // namespace onnx_opt
