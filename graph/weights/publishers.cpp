#include "graph/weights/publishers.h"

#include <fmt/core.h>

#include <array>
#include <regex>

namespace yoke {

std::string published_address(const std::string& file_name) {
  struct Release {
    const char *names, *repository, *tag;
  };
  static constexpr std::array releases{
      Release{R"(yolo(v8|11|26)[nsmlx](-cls|-seg|-pose|-obb)?\.pt|yolov8[nsmlx]-oiv7\.pt|yolo12[nsmlx]\.pt|)"
              R"(yolov10[nsmblx]\.pt|yolov9[tsmce]\.pt|yolov9[ce]-seg\.pt|yolov5[nsmlx]6?u\.pt|)"
              R"(yolov3(-spp|-tiny)?u\.pt)",
              "ultralytics/assets", "v8.4.0"},
      Release{R"(yolov5[nsmlx](6|-seg|-cls)?\.pt)", "ultralytics/yolov5", "v7.0"},
      Release{R"(yolov7(x|-w6|-e6|-d6|-e6e)?(_training)?\.pt|yolov7-tiny\.pt)", "WongKinYiu/yolov7", "v0.1"},
      Release{R"(yolov4\.(weights|conv\.137))", "AlexeyAB/darknet", "darknet_yolo_v3_optimal"},
      Release{R"(yolov4-(tiny|csp|p5|p6)\.weights|yolov4-tiny\.conv\.29)", "AlexeyAB/darknet",
              "darknet_yolo_v4_pre"}};
  for (const Release& release : releases) {
    if (std::regex_match(file_name, std::regex(release.names)))
      return fmt::format("https://github.com/{}/releases/download/{}/{}", release.repository, release.tag,
                         file_name);
  }
  return "";
}

}  // namespace yoke
