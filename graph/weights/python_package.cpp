#include "graph/weights/python_package.h"

#include <fmt/core.h>

#include <algorithm>

namespace yoke {
namespace {

const std::vector<PythonPackage::Source> torch_sources{
    {"torch.nn.modules.activation",
     "ELU GELU Hardswish LeakyReLU Mish MultiheadAttention ReLU ReLU6 SiLU Sigmoid Tanh"},
    {"torch.nn.modules.batchnorm", "BatchNorm2d"},
    {"torch.nn.modules.container", "Sequential"},
    {"torch.nn.modules.conv", "Conv2d ConvTranspose2d"},
    {"torch.nn.modules.dropout", "Dropout"},
    {"torch.nn.modules.linear", "Identity Linear"},
    {"torch.nn.modules.padding", "ZeroPad2d"},
    {"torch.nn.modules.pooling", "AdaptiveAvgPool2d AvgPool2d MaxPool2d"},
    {"torch.nn.modules.upsampling", "Upsample"},
};

const std::vector<PythonPackage> python_packages{
    {.dialect = &ultralytics_dialect,
     .name = "Ultralytics",
     .sources =
         {{"ultralytics.nn.modules.block",
           "A2C2f AAttn ABlock AConv ADown Attention Bottleneck BottleneckCSP C2 C2PSA C2f C2fCIB C3 C3Ghost "
           "C3TR C3k C3k2 CBFuse CBLinear CIB DFL ELAN1 GhostBottleneck PSA PSABlock Proto Proto26 RealNVP "
           "RepBottleneck "
           "RepCSP RepNCSPELAN4 RepVGGDW SCDown SPP SPPELAN SPPF"},
          {"ultralytics.nn.modules.conv",
           "Concat Conv ConvTranspose DWConv DWConvTranspose2d Focus GhostConv RepConv"},
          {"ultralytics.nn.modules.head",
           "Classify Detect OBB OBB26 Pose Pose26 Segment Segment26 v10Detect"},
          {"ultralytics.nn.modules.transformer", "TransformerBlock TransformerLayer"},
          {"ultralytics.nn.tasks",
           "ClassificationModel DetectionModel OBBModel PoseModel SegmentationModel"}},
     .model_class = "DetectionModel",
     .channels_key = "channels",
     .unread_keys = {"activations", "channel_multiple", "csp_kernel", "custom_loss"},
     .numbers_names = true},
    {.dialect = &yolov5_dialect,
     .name = "YOLOv5",
     .sources = {{"models.common",
                  "Bottleneck BottleneckCSP C3 C3Ghost C3TR Concat Conv DWConv DWConvTranspose2d Focus "
                  "GhostBottleneck GhostConv SPP SPPF TransformerBlock TransformerLayer"},
                 {"models.yolo", "Detect DetectionModel"}},
     .model_class = "DetectionModel",
     .channels_key = "ch",
     .unread_keys = {"activations", "csp_kernel", "custom_loss", "scales"},
     .has_unscaled_width = true},
    {.dialect = &yolov7_dialect,
     .name = "YOLOv7",
     .sources =
         {{"models.common",
           "Bottleneck BottleneckCSPA BottleneckCSPB BottleneckCSPC Concat Conv DWConv DownC Focus Ghost "
           "GhostCSPA GhostCSPB GhostCSPC GhostConv GhostSPPCSPC GhostStem ImplicitA ImplicitM MP ReOrg "
           "RepConv Res ResCSPA ResCSPB ResCSPC ResX ResXCSPA ResXCSPB ResXCSPC SP SPP SPPCSPC SPPF "
           "Shortcut Stem"},
          {"models.yolo", "Detect IAuxDetect IDetect Model"}},
     .model_class = "Model",
     .channels_key = "ch",
     .unread_keys = {"activation", "activations", "channel_multiple", "custom_loss", "scales"},
     .has_unscaled_width = true,
     .scales_plain_convolutions = true},
};

}  // namespace

std::string PythonPackage::path_of(std::string_view class_name) const {
  constexpr std::string_view torch_prefix = "nn.";
  const bool is_torchs = class_name.starts_with(torch_prefix);
  if (is_torchs) class_name.remove_prefix(torch_prefix.size());
  for (const Source& source : is_torchs ? torch_sources : sources) {
    if (fmt::format(" {} ", source.names).find(fmt::format(" {} ", class_name)) != std::string::npos)
      return fmt::format("{}.{}", source.module, class_name);
  }
  return "";
}

const PythonPackage* python_package(const Dialect& dialect) {
  const auto found = std::ranges::find(python_packages, &dialect, &PythonPackage::dialect);
  return found == python_packages.end() ? nullptr : &*found;
}

}  // namespace yoke
