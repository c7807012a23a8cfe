#include "graph/weights/export.h"

#include "graph/model.h"
#include "graph/weights/checkpoint.h"
#include "graph/weights/output_file.h"

namespace yoke {
namespace {

/// Writes exactly the entries of upstream's state dict, and so no optimiser state.
void write_state_dict(Checkpoint& checkpoint, const Model& model, const ExportOptions& options) {
  LazyTensors tensors = with_counters({}, model, 0);
  for (const StateEntry& entry : model.layout().entries()) {
    const auto found = checkpoint.state.find(entry.name);
    if (!entry.is_stored || (entry.role == Role::counter && found == checkpoint.state.end())) continue;
    require(found != checkpoint.state.end() && found->second.shape() == entry.shape,
            "{} has no {} of shape {}", options.weights.string(), entry.name, to_string(entry.shape));
    const DType dtype = entry.role == Role::counter ? DType::i64
                        : options.onnx.half         ? DType::f16
                                                    : DType::f32;
    tensors[entry.name] = {{dtype, entry.shape}, [found, dtype] { return found->second.cast(dtype); }};
  }
  checkpoint.run.clear();
  checkpoint.write(options.output, tensors, {{"content", "export"}});
}

}  // namespace

void export_weights(const ExportOptions& options) {
  const fs::path& output = options.output;
  const bool is_onnx = output.extension() == ".onnx";
  require(is_onnx || output.extension() == ".safetensors", "--output: {} must end in .onnx or .safetensors",
          output.string());
  require(is_onnx || !options.onnx.nms, "only an .onnx file can hold NMS, and {} is not one",
          output.string());
  std::error_code error;
  require(!fs::equivalent(output, options.weights, error),
          "{} would replace the weights; name another file with --output", output.string());
  require_replaceable(output, is_onnx ? OutputKind::onnx : OutputKind::state_dict);
  Checkpoint checkpoint = Checkpoint::read(options.weights, options.model);
  require_exact_models({&checkpoint}, options.model);
  const Model model(checkpoint.model_file());
  fs::create_directories(fs::absolute(output).parent_path(), error);
  require(!error, "--output: cannot create the folder of {}: {}", output.string(), error.message());
  if (!is_onnx) return write_state_dict(checkpoint, model, options);

  OnnxOptions onnx = options.onnx;
  const auto [width, height] =
      options.image_size.value_or(ImageSize{checkpoint.image_size, checkpoint.image_size});
  onnx.shape.height = usable_size(height, model);
  onnx.shape.width = width == height ? onnx.shape.height : usable_size(width, model);
  if (const auto& range = checkpoint.pixel_range)
    onnx.metadata["pixel_range"] = fmt::format("[{}, {}]", (*range)[0], (*range)[1]);
  write_file(output, export_onnx(model, checkpoint.state, checkpoint.names, onnx));
}

}  // namespace yoke
