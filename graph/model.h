// A network that can be added to any graph, for any batch shape.
//
//   const Model model(ModelFile(shipped_file("yolov5n")));
//   Graph graph;
//   const Forward forward = model.build(graph, {1, 640, 640}, false);
//   graph.output("predictions", model.head().decode(forward).rows);
#pragma once

#include "graph/batch_shape.h"
#include "graph/head.h"
#include "graph/scope.h"

namespace yoke {

/// What one head predicts: the model's own, or that of a side branch.
struct HeadOutput {
  /// Empty for the model's own.
  std::string branch;
  PredictionLayout layout;
  /// For each of the head's classes, its number in the whole model, or -1.
  std::vector<int> ids;

  /// What a graph calls this head's `output`, such as "predictions".
  std::string name(const std::string& output) const {
    return branch.empty() ? output : output + "." + branch;
  }
};

/// A model file that is known to build. It holds no weights.
class Model {
 public:
  /// Builds the model once, to find its faults, state and strides. `dtype` is that of the activations.
  explicit Model(ModelFile file, DType dtype = DType::f32);

  const ModelFile& file() const { return file_; }
  const Dialect& dialect() const { return *file_.dialect; }
  const Head& head() const { return *file_.head; }
  /// Of the model's own head.
  const PredictionLayout& prediction_layout() const { return head_outputs_.front().layout; }
  /// The model's own head comes first.
  const std::vector<HeadOutput>& head_outputs() const { return head_outputs_; }
  std::vector<LossTerm> loss_terms() const { return head().loss_terms_for(file_); }
  DType dtype() const { return dtype_; }
  const StateLayout& layout() const { return layout_; }
  const std::vector<int>& strides() const { return strides_; }
  /// Image sides must be multiples of this.
  int size_step() const { return size_step_; }
  int64_t parameters() const;
  /// Tells the user how ambiguous arguments were read.
  void say_notes() const;

  /// Adds the input "images", RGB bytes or stacks in NHWC, and the network on it.
  Forward build(Graph& graph, const BatchShape& shape, bool training, const BatchShare& share = {}) const;
  /// The predictions of each of `head_outputs`.
  std::vector<Predictions> decode_heads(const Forward& forward) const;

 private:
  void describe_heads(const Forward& forward);
  void build_side_branch(size_t index, Graph& graph, Forward& whole, bool training) const;

  ModelFile file_;
  /// The path through each of the file's side branches.
  std::vector<ModelFile> paths_;
  DType dtype_;
  StateLayout layout_{{}};
  std::vector<HeadOutput> head_outputs_;
  std::vector<int> strides_;
  int size_step_ = 1;
  std::vector<std::string> notes_;
};

/// Rounds a side up to what the model takes, and says so.
int usable_size(int size, const Model& model);
/// Refuses a model that takes more channels than an image can have.
void require_feedable(const Model& model);

}  // namespace yoke
