#pragma once

// Clean-up that concerns the structure of a graph, whatever its operators compute.

#include "rewrite/rewriter.hpp"
#include "rewrite/rule.hpp"

namespace onnx_opt {

Rule eliminate_identity();

void remove_dead_code(Rewriter& rewriter, const RewriteName& name);
void share_constants(Rewriter& rewriter, const RewriteName& name);
void share_subexpressions(Rewriter& rewriter, const RewriteName& name);

}  // namespace onnx_opt
