#include "patterns/rules.hpp"

// Keeps the pipeline linking until this family exists; a real definition is linked in preference.
onnx_opt::Rules onnx_opt::shape_rules() { return {}; }
