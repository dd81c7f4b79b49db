#pragma once

// The library behind the onnx-opt command. Link the CMake target onnx-opt::onnx-opt.

#include "api/bench.hpp"     // bench()
#include "api/diff.hpp"      // diff()
#include "api/inspect.hpp"   // inspect()
#include "api/optimize.hpp"  // optimize(), whose options take rules of your own
#include "api/run.hpp"       // run()
#include "api/version.hpp"   // version_text()
#include "base/error.hpp"    // Error, which they all throw
#include "ir/operands.hpp"   // reading a node's constants
#include "report/views.hpp"  // results as text, JSON, Markdown and HTML
#include "rewrite/emit.hpp"  // adding common operators to a patch
#include "rewrite/rule.hpp"  // Rule, with its Pattern and Patch
