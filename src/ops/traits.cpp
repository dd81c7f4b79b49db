#include "ops/traits.hpp"

#include <algorithm>
#include <string_view>
#include <unordered_map>

#include "ir/operands.hpp"
#include "schema/operators.hpp"

namespace onnx_opt {
namespace {

using enum Trait;

constexpr Trait kUnary = Elementwise | KeepsShape;
constexpr Trait kBinary = Elementwise | Broadcasts;
constexpr Trait kComparison = kBinary | Compares | GivesBool | Jumps | WholeArithmetic;
constexpr Trait kLayout = MovesData | Rearranges;

struct Row {
  /// Separated by spaces, as in Node::full_op().
  std::string_view operators;
  Trait traits;
};

// Each operator stands in one row. For an elementwise one, that row is all that shape analysis,
// the rules and the verifier need.
constexpr Row kTable[] = {
    {"Acos Acosh Asin Asinh Atan Atanh Celu Cos Cosh Elu Erf Exp Gelu HardSigmoid HardSwish "
     "LeakyRelu Log Mish PRelu Reciprocal Selu Sigmoid Sin Sinh Softplus Softsign Sqrt "
     "Swish Tan com.microsoft.Gelu com.microsoft.QuickGelu",
     kUnary},
    {"Tanh", kUnary | AdjustsScores},
    {"Shrink ThresholdedRelu", kUnary | Jumps},
    {"Abs", kUnary | Idempotent},
    {"Ceil Floor Round Sign", kUnary | Idempotent | Jumps},
    {"Relu", kUnary | Idempotent | Clamps},
    {"Clip", kUnary | Clamps},
    {"Neg", kUnary | UndoesItself | WholeArithmetic | Polynomial | AdjustsScores},
    {"BitwiseNot", kUnary | UndoesItself},
    {"Not", kUnary | UndoesItself | Logical | GivesBool | WholeArithmetic},
    {"IsInf IsNaN", kUnary | GivesBool},
    {"Cast", kUnary | Casts | WholeArithmetic | Polynomial},
    {"CastLike", KeepsShape | Casts},
    {"RegexFullMatch", KeepsShape | GivesBool},

    {"Add", kBinary | Adds | Commutes | WholeArithmetic | Polynomial},
    {"Sub", kBinary | Adds | WholeArithmetic | Polynomial},
    {"Mul", kBinary | Scales | Commutes | WholeArithmetic | Polynomial},
    {"Div", kBinary | Scales | Polynomial},
    {"Mod", kBinary | Jumps},
    {"Pow", kBinary | Polynomial},
    {"BitShift", kBinary},
    {"BitwiseAnd BitwiseOr BitwiseXor", kBinary | Commutes},
    {"Sum Mean", kBinary | Variadic | Commutes},
    {"Min Max", kBinary | Variadic | Commutes | Extremum | Clamps | WholeArithmetic},
    {"And Or Xor", kBinary | Logical | Commutes | GivesBool | WholeArithmetic},
    {"Equal", kComparison | Commutes},
    {"Less LessOrEqual Greater GreaterOrEqual", kComparison | Orders},
    {"Where", kBinary | WholeArithmetic},

    {"Identity ReverseSequence", MovesData | KeepsShape},
    {"Reshape", kLayout | Reshapes | TakesSizes},
    {"Squeeze Unsqueeze Flatten", kLayout | Reshapes},
    {"Transpose", kLayout},
    {"Expand Tile", MovesData | Repeats | TakesSizes},
    {"Slice", MovesData | Cuts | TakesSizes | AdjustsScores},
    {"Concat", AdjustsScores},
    {"Split", MovesData | Cuts},
    {"Gather", MovesData | Cuts | Gathers},
    {"GatherElements GatherND", MovesData | Gathers},
    {"Compress", MovesData},
    {"DepthToSpace SpaceToDepth", MovesData | ShufflesPixels},
    {"Scatter ScatterElements ScatterND", Scatters | KeepsShape},
    {"Pad", Fills | TakesSizes},
    {"Trilu", Fills | TakesSizes | KeepsShape},
    {"OneHot", TakesSizes},
    {"Shape Size", ReadsShape},
    {"Range", Jumps},
    {"SequenceConstruct SequenceEmpty SequenceErase SequenceInsert SplitToSequence", MakesSequence},
    {"If Loop Scan", ControlFlow},

    {"ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum", Reduces | KeepsSingles},
    {"ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceSumSquare", Reduces},
    {"ArgMax ArgMin", FindsExtremum | Chooses},
    {"TopK", Chooses | TakesSizes},
    {"NonMaxSuppression", Chooses},
    {"Hardmax", Chooses | KeepsShape},
    {"Softmax LogSoftmax", Softmax | KeepsShape},
    {"LayerNormalization RMSNormalization SimplifiedLayerNormalization",
     NormalizesRows | KeepsShape},
    {"BatchNormalization InstanceNormalization", NormalizesChannels | KeepsShape},
    {"Dropout", KeepsShape | AdjustsScores},
    {"CumProd CumSum GroupNormalization LRN LpNormalization MeanVarianceNormalization "
     "TensorScatter com.microsoft.BiasGelu com.microsoft.FastGelu",
     KeepsShape},

    {"MatMul Gemm com.microsoft.FusedMatMul", Product | PlainProduct},
    {"Einsum com.microsoft.FusedGemm", Product},
    {"MatMulInteger QLinearMatMul com.microsoft.MatMulIntegerToFloat com.microsoft.MatMulNBits",
     Product | ReadsQuantized},
    {"com.microsoft.DynamicQuantizeMatMul", Product | ReadsQuantized | Jumps},
    {"com.microsoft.DynamicQuantizeLSTM", Jumps},
    {"Conv ConvTranspose", Convolves | PlainConv},
    {"DeformConv com.microsoft.FusedConv", Convolves},
    {"ConvInteger QLinearConv", Convolves | ReadsQuantized},
    {"AveragePool LpPool MaxPool", Pools},
    {"GlobalAveragePool GlobalMaxPool", PoolsGlobally | KeepsSingles},
    {"GlobalLpPool", PoolsGlobally},
    {"Resize Upsample", Resizes | TakesSizes},
    {"GRU LSTM RNN", Recurrent},
    {"Attention com.microsoft.Attention com.microsoft.GroupQueryAttention "
     "com.microsoft.MultiHeadAttention",
     Attends},
    {"RotaryEmbedding com.microsoft.RotaryEmbedding", Rotates | KeepsShape},

    {"QuantizeLinear DynamicQuantizeLinear com.microsoft.QuantizeLinear",
     Quantizes | Jumps | KeepsShape},
    {"DequantizeLinear com.microsoft.DequantizeLinear", Dequantizes | KeepsShape},
    {"Bernoulli RandomNormalLike RandomUniformLike", Random | KeepsShape},
    {"Multinomial RandomNormal RandomUniform", Random},
};

bool intersect(Trait a, Trait b) {
  return (static_cast<uint64_t>(a) & static_cast<uint64_t>(b)) != 0;
}

std::unordered_map<std::string_view, Trait> index_table() {
  std::unordered_map<std::string_view, Trait> index;
  for (const Row& row : kTable) {
    for (std::string_view rest = row.operators; !rest.empty();) {
      const size_t end = std::min(rest.find(' '), rest.size());
      index.emplace(rest.substr(0, end), row.traits);
      rest.remove_prefix(std::min(end + 1, rest.size()));
    }
  }
  return index;
}

}  // namespace

bool has_trait(const Node& node, Trait traits) {
  static const auto index = index_table();
  const auto found = node.domain.empty() ? index.find(node.op) : index.find(node.full_op());
  return found != index.end() && intersect(found->second, traits);
}

Node* produced_by(const Value* value, Trait traits) {
  Node* producer = value ? value->producer() : nullptr;
  return producer && has_trait(*producer, traits) ? producer : nullptr;
}

std::string operators_with(Trait traits, Trait except) {
  std::string list;
  for (const Row& row : kTable) {
    if (!intersect(row.traits, traits) || intersect(row.traits, except)) continue;
    list.append(list.empty() ? "" : " ").append(row.operators);
  }
  std::ranges::replace(list, ' ', '|');
  return list;
}

bool jumps_at_threshold(const Node& node, size_t index) {
  if (has_trait(node, Resizes)) return index > 0;
  if (node.is("NonZero|Unique")) return true;
  if (node.is("OneHot")) return index < 2;
  if (node.is("GridSample")) return index == 1 && node.string_attr("mode", "") == "nearest";
  if (node.is("MaxPool")) return node.output(1) && node.output(1)->is_used();
  if (!has_trait(node, Casts)) return has_trait(node, Jumps);
  const DType to =
      node.input(1) ? node.input(1)->dtype : static_cast<DType>(node.int_attr("to", 0));
  return index == 0 && !is_float(to);
}

bool draws_random_numbers(const Node& node) {
  if (!node.is("Dropout")) return has_trait(node, Random);
  if (node.opset() < 7) return node.int_attr("is_test", 0) == 0;
  return node.input(2) && single_number(node.input(2)) != 0;
}

bool is_deterministic(const Node& node) {
  if (!is_known_operator(node) || draws_random_numbers(node)) return false;
  return std::ranges::all_of(node.subgraphs(), [](const Graph* subgraph) {
    return std::ranges::all_of(subgraph->nodes(),
                               [](const Node* inner) { return is_deterministic(*inner); });
  });
}

}  // namespace onnx_opt
