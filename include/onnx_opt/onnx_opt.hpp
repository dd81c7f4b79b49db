#pragma once

// The library behind the onnx-opt command. Link the CMake target onnx-opt::onnx-opt.

#include "api/bench.hpp"            // bench()
#include "api/diff.hpp"             // diff()
#include "api/inspect.hpp"          // inspect()
#include "api/optimize.hpp"         // optimize(), whose options take rules of your own
#include "api/optimize_folder.hpp"  // optimize_folder()
#include "api/run.hpp"              // run()
#include "api/tensor_list.hpp"      // list_tensors()
#include "api/version.hpp"          // version_text()
#include "base/error.hpp"           // Error, which they all throw
#include "ir/operands.hpp"          // reading a node's constants
#include "ops/pad.hpp"              // the decoders, one for each family of operators
#include "ops/product.hpp"
#include "ops/quantization.hpp"
#include "ops/reduction.hpp"
#include "ops/resize.hpp"
#include "ops/slice.hpp"
#include "ops/traits.hpp"  // what kind of operator a node is
#include "ops/window.hpp"
#include "report/views.hpp"          // results as text, JSON, Markdown and HTML
#include "rewrite/emit.hpp"          // adding common operators to a patch
#include "rewrite/emit_control.hpp"  // Ifs and Loops
#include "rewrite/emit_copy.hpp"     // nodes like existing ones
#include "rewrite/emit_shape.hpp"    // symbolic sizes as nodes
#include "rewrite/emit_slice.hpp"    // parts of a value
#include "rewrite/emit_view.hpp"     // layouts as nodes
#include "rewrite/rule.hpp"          // Rule, with its Pattern and Patch
#include "shape/view.hpp"            // a value as a rearrangement of an earlier one
