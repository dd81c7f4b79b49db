#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "ir/graph.hpp"

namespace onnx_opt {

struct OpsetImport {
  std::string domain;
  int64_t version = 0;
};

/// What all graphs of a model share: the operator sets and the value names in use.
class Scope {
 public:
  Scope();
  ~Scope();

  std::vector<OpsetImport> opsets;

  /// 0 when the domain is not imported.
  int64_t opset(std::string_view domain = "") const;
  void set_opset(std::string_view domain, int64_t version);

  /// Graphs call this for every value they take in.
  void reserve_name(const std::string& name);
  /// Reserves and returns `stem`, with a number appended if that is taken.
  std::string fresh_name(const std::string& stem);

 private:
  struct Names;
  std::unique_ptr<Names> names_;
};

/// A model with its local functions inlined and its Constant nodes turned into constants.
class Model {
 public:
  Model();

  int64_t ir_version = 8;
  /// A serialized ModelProto with the fields that are only passed through (producer, metadata).
  std::string extras;

  Scope& scope() const { return *scope_; }
  Graph& graph() { return *graph_; }
  const Graph& graph() const { return *graph_; }
  int64_t opset(std::string_view domain = "") const { return scope_->opset(domain); }

  /// Copies the structure and shares the tensors.
  Model clone() const;

 private:
  std::unique_ptr<Scope> scope_;
  std::unique_ptr<Graph> graph_;
};

/// Names each returned value after its port and makes all other names unique. An Identity is added
/// where a port returns an input, an outer value or what another port returns. Writers need this.
void settle_names(Model& model);

/// How often each operator occurs, subgraphs included, by full_op() in alphabetical order.
std::vector<std::pair<std::string, int64_t>> count_operators(const Model& model);

}  // namespace onnx_opt
