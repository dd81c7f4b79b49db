#include "exec/operator_list.hpp"

#include <algorithm>
#include <map>

#include "exec/kernels/support.hpp"
#include "schema/operators.hpp"

namespace onnx_opt {
namespace {

constexpr std::string_view kIntroduction = R"(# Operators

What the [executor](executor.md) runs. The optimizer passes any other operator through untouched.
This page is written by `onnx-opt operators > docs/operators.md`.

The types are those that the kernels compute in. A narrower type is widened to one of them and the
result narrowed again, so float32 also serves float16 and bfloat16, and int64 serves the other
integers. "Function body" means that the operator runs by its definition in the ONNX standard,
up to opset 27. Kernels hold up to opset 29.

| Operator | Opsets | Types |
| --- | --- | --- |
)";

struct Row {
  int64_t since = std::numeric_limits<int64_t>::max();
  int64_t until = 0;
  TypeSet types;
};

std::string opsets_text(const Row& row) {
  if (row.until == 0) return "";
  const bool open = row.until == KernelSpec().until;
  return open ? text("{}+", row.since) : text("{}-{}", row.since, row.until);
}

std::string types_text(TypeSet types) {
  if (types == TypeSet()) return "function body";
  if ((types | kernels::kPlainTypes) == types) return "any";
  std::vector<std::string> names;
  for (int number = 1; number <= static_cast<int>(DType::Int2); ++number) {
    const auto type = static_cast<DType>(number);
    if (types.contains(type)) names.emplace_back(dtype_name(type));
  }
  std::ranges::sort(names);
  return join(names, ", ");
}

}  // namespace

std::string operator_list() {
  std::map<std::string, Row> rows;
  for (const KernelTable::Entry& entry : kernel_table().entries()) {
    if (!entry.kernel) continue;
    Row& row = rows[std::string(entry.spec.op)];
    row = {std::min(row.since, entry.spec.since), std::max(row.until, entry.spec.until),
           row.types | entry.spec.types};
    if (entry.spec.strings_as_ids) row.types = row.types | TypeSet{DType::String};
  }
  for (const std::string& op : operators_with_function_body()) rows.try_emplace(op);

  std::string page(kIntroduction);
  for (const auto& [op, row] : rows) {
    page += text("| {} | {} | {} |\n", op, opsets_text(row), types_text(row.types));
  }
  return page;
}

}  // namespace onnx_opt
