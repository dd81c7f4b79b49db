#pragma once

#include "rewrite/rewriter.hpp"

namespace onnx_opt {

/// From this size on, a matrix and its transpose are stored once.
inline constexpr int64_t kMinTiedBytes = int64_t{1} << 16;

/// Exporters store a tied embedding twice: as the table, and transposed for the last product.
void share_tied_weights(Rewriter& rewriter, const RewriteName& name);

}  // namespace onnx_opt
