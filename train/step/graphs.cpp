#include "train/step/graphs.h"

#include "engine/autograd.h"
#include "ops/arithmetic/op.h"
#include "ops/candidates/op.h"
#include "ops/optimizer/op.h"
#include "train/recipe/recipe.h"
#include "train/step/buckets.h"
#include "train/step/musgd.h"

namespace yoke {

namespace {

/// Starts each bucket's all-reduce right after the last of its gradients, so that it overlaps the rest of the
/// backward pass.
class BucketAllReduce {
 public:
  BucketAllReduce(Graph& graph, const Model& model)
      : graph_(graph),
        layout_(model.layout()),
        real_(real_of(model.dtype())),
        buckets_(gradient_buckets(layout_)),
        waiting_(buckets_.size()) {}

  void expect(size_t entry) { ++waiting_[bucket_of(entry)]; }
  void complete(size_t entry) {
    const size_t bucket = bucket_of(entry);
    --waiting_[bucket];
    if (waiting_[bucket] == 0) graph_.add(AllReduceStart{}, {state(bucket)});
  }
  /// Starts the buckets that are left, and waits for all. A parameter that the loss does not depend on never
  /// completes, and so holds back its bucket until here.
  void finish() {
    for (size_t bucket = 0; bucket < buckets_.size(); ++bucket) {
      if (waiting_[bucket] > 0) graph_.add(AllReduceStart{}, {state(bucket)});
    }
    graph_.add(AllReduceWait{}, {state(0)});
  }

 private:
  size_t bucket_of(size_t entry) const {
    const auto holds = [&](const Bucket& bucket) { return bucket.holds(layout_.first_row(entry)); };
    return std::ranges::find_if(buckets_, holds) - buckets_.begin();
  }
  Value state(size_t bucket) const {
    return graph_.state(buckets_[bucket].name, buckets_[bucket].type(real_));
  }

  Graph& graph_;
  const StateLayout& layout_;
  DType real_;
  std::vector<Bucket> buckets_;
  /// For each bucket, how many of its gradients are still to come.
  std::vector<int> waiting_;
};

/// Adds each gradient to its total soon after it is complete, which frees its memory. Most are tiny, such as
/// a batch norm's, so the small ones wait to share a launch.
class GradientAccumulator {
 public:
  GradientAccumulator(Graph& graph, double gain, std::function<void(size_t entry)> on_added)
      : graph_(graph), gain_(gain), on_added_(std::move(on_added)) {}

  void add(size_t entry, Value total, Value gradient) {
    if (total.type().elements() >= launch_elements) {
      graph_.add(Blend{1, gain_}, {total, gradient});
      return on_added_(entry);
    }
    waiting_.insert(waiting_.end(), {total, gradient});
    entries_.push_back(entry);
    elements_ += total.type().elements();
    if (elements_ >= launch_elements || entries_.size() == AccumulateMany::max_pairs) flush();
  }
  void flush() {
    if (entries_.empty()) return;
    graph_.add(AccumulateMany{gain_}, std::exchange(waiting_, {}));
    for (const size_t entry : std::exchange(entries_, {})) on_added_(entry);
    elements_ = 0;
  }

 private:
  /// This many elements keep a GPU busy, and so are worth a kernel launch of their own.
  static constexpr int64_t launch_elements = 300'000;

  Graph& graph_;
  double gain_;
  std::function<void(size_t entry)> on_added_;
  Values waiting_;
  std::vector<size_t> entries_;
  int64_t elements_ = 0;
};

TensorType half_weights_type(const StateLayout& layout, DType dtype) {
  return {dtype, {layout.filter_rows(), StateLayout::row_width}};
}

}  // namespace

Graph gradient_graph(const Model& model, const LossSettings& loss, const BatchShape& shape,
                     const TargetCapacity& capacity, const BatchShare& share) {
  Graph graph;
  const Forward forward = model.build(graph, shape, true, share);
  const Loss result = model.head().add_loss(forward, capacity, loss);
  graph.output("loss", result.terms);

  const bool is_distributed = share.all_images > 0;
  BucketAllReduce all_reduce(graph, model);
  Values parameters;
  std::vector<size_t> entries;
  for (size_t entry = 0; entry < forward.entries.size(); ++entry) {
    if (!forward.entries[entry].is_trained()) continue;
    parameters.push_back(forward.state[entry]);
    entries.push_back(entry);
    all_reduce.expect(entry);
  }
  GradientAccumulator accumulator(graph, loss.gradient_gain, [&](size_t entry) {
    if (is_distributed) all_reduce.complete(entry);
  });
  const auto add_to_total = [&](size_t index, Value gradient) {
    const ValueInfo& parameter = graph.values()[parameters[index].id];
    const TensorType type{real_of(model.dtype()), parameter.type.shape};
    accumulator.add(entries[index], graph.state(state_names::gradient_of + parameter.name, type), gradient);
  };
  // A rank that has no image of the batch runs a blank one, whose gradient must be zero.
  const TensorType seed_type = result.total.type();
  const Value seed = share.is_blank() ? graph.add(Fill{seed_type, 0}, {})[0]
                                      : graph.state(state_names::loss_scale, seed_type);
  backpropagate(result.total, seed, parameters, Add{}, add_to_total);
  graph.set_label("optimiser");
  accumulator.flush();
  if (is_distributed) all_reduce.finish();
  return graph;
}

Graph prediction_graph(const Model& model, LossSettings loss, const BatchShape& shape,
                       const TargetCapacity& capacity, double min_confidence) {
  Graph graph;
  const Forward forward = model.build(graph, shape, false);
  loss.is_validation = true;
  graph.output("loss", model.head().add_loss(forward, capacity, loss).terms);
  const Predictions predictions = model.head().decode(forward);
  if (predictions.prototypes) graph.output("prototypes", predictions.prototypes);
  const Values kept =
      graph.add(KeepCandidates{PredictionLayout::confidence_column, min_confidence}, {predictions.rows});
  graph.output("candidates", kept[0]);
  graph.output("counts", kept[1]);
  return graph;
}

TensorType velocity_type(const StateLayout& layout, DType dtype, Optimizer method) {
  return {real_of(dtype), {layout.rows_through(Role::bias) * moments_of(method), StateLayout::row_width}};
}

UpdateRule UpdateRule::of(const Model& model, Optimizer method, double weight_decay) {
  return {method, weight_decay, recipe_of(model.dialect()).max_gradient_norm, model.file().head_prefix()};
}

Graph update_graph(const StateLayout& layout, DType dtype, const UpdateRule& rule) {
  constexpr int scale_growth_steps = 2000;
  const DType real = real_of(dtype);
  Graph graph;
  graph.set_label("optimiser");
  const Value gradient = graph.state(state_names::gradient, layout.trained_type(real));
  const Value weights = graph.state(state_names::weights, layout.state_type(real));
  const Value ema = graph.state(state_names::ema, layout.state_type(real));
  const Value velocity = graph.state(state_names::velocity, velocity_type(layout, dtype, rule.method));
  const Value settings = graph.input("settings", {real, {OptimizerStep::setting_count}});
  const Value squares = emit(SumRows{}, {gradient, gradient});
  const Value scaler = graph.state(state_names::scaler, {real, {OptimizerStep::scaler_count}});
  Values operands{weights, ema, gradient, velocity, settings, squares, scaler};
  if (rule.method == Optimizer::musgd) {
    graph.add(MuonStep{muon_matrices(layout, rule.head_prefix), rule.max_gradient_norm, dtype != real},
              {weights, gradient, velocity, settings, squares, scaler});
    if (rule.rank_among_unlike) {
      // A sum with zeros is a broadcast.
      graph.add(Blend{0, rule.rank_among_unlike == 0 ? 1.0 : 0.0}, {weights, weights});
      graph.add(AllReduceStart{}, {weights});
      graph.add(AllReduceWait{}, {weights});
    }
    operands.push_back(graph.state(state_names::rate_boosts, {real, {layout.rows_through(Role::bias)}}));
  }
  if (dtype != real)
    operands.push_back(graph.state(state_names::half_weights, half_weights_type(layout, dtype)));
  // The parameter groups are filters, gains and biases, and only the first decays.
  graph.add(OptimizerStep{{layout.rows_through(Role::weight), layout.rows_through(Role::gain),
                           layout.rows_through(Role::bias)},
                          {rule.weight_decay, 0, 0},
                          rule.max_gradient_norm,
                          dtype == DType::f16 ? scale_growth_steps : 0,
                          rule.method},
            operands);
  return graph;
}

Graph cast_weights_graph(const Model& model) {
  Graph graph;
  graph.add(CastWeights{}, {graph.state(state_names::half_weights, half_weights_type(model)),
                            graph.state(state_names::weights, model.layout().state_type(DType::f32))});
  return graph;
}

Graph average_statistics_graph(const Model& model, int ranks) {
  Graph graph;
  const Value statistics = graph.state(state_names::statistics, statistics_type(model));
  graph.add(AllReduceStart{}, {statistics});
  graph.add(AllReduceWait{}, {statistics});
  graph.add(Blend{0, 1.0 / ranks}, {statistics, statistics});
  return graph;
}

TensorType statistics_type(const Model& model) {
  const StateLayout& layout = model.layout();
  return {real_of(model.dtype()),
          {layout.rows_through(Role::statistic) - layout.rows_through(Role::frozen), StateLayout::row_width}};
}

TensorType half_weights_type(const Model& model) {
  return half_weights_type(model.layout(), model.dtype());
}

}  // namespace yoke
