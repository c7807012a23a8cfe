#include "report/text.h"

#include <fontconfig/fontconfig.h>
#include <pango/pangoft2.h>

#include <algorithm>
#include <cmath>
#include <mutex>

#include "engine/installation.h"

namespace yoke {
namespace {

std::mutex layout_mutex;

/// The wheel and the bundle bring their own Fontconfig, with a font and settings beside the libraries.
PangoFontMap* open_fonts() {
  const std::filesystem::path settings = module_folder() / "fonts/fonts.conf";
  if (exists(settings)) {
    FcConfig* config = FcConfigCreate();
    FcConfigParseAndLoad(config, reinterpret_cast<const FcChar8*>(settings.c_str()), FcTrue);
    FcConfigSetCurrent(config);
    FcConfigDestroy(config);
  }
  return pango_ft2_font_map_new();
}

/// Puts the text into the layout that all threads share, since loading its fonts is slow. The caller must
/// hold `layout_mutex`.
PangoLayout* laid_out(const std::string& text, double size) {
  static PangoLayout* const layout = pango_layout_new(pango_font_map_create_context(open_fonts()));
  PangoFontDescription* font = pango_font_description_from_string("DejaVu Sans, sans-serif");
  pango_font_description_set_absolute_size(font, size * PANGO_SCALE);
  pango_layout_set_font_description(layout, font);
  pango_font_description_free(font);
  pango_layout_set_single_paragraph_mode(layout, TRUE);
  char* valid = g_utf8_make_valid(text.c_str(), -1);
  pango_layout_set_text(layout, valid, -1);
  g_free(valid);
  return layout;
}

}  // namespace

cv::Mat text_mask(const std::string& text, double size) {
  const std::lock_guard lock(layout_mutex);
  PangoLayout* layout = laid_out(text, size);
  PangoRectangle ink;
  PangoRectangle line;
  pango_layout_get_pixel_extents(layout, &ink, &line);
  // Fonts differ widely in their line spacing, so it is ignored. The mask is as tall as Latin letters need,
  // or taller if this text's letters are.
  const int baseline = pango_layout_get_baseline(layout) / PANGO_SCALE;
  const int top = std::min(ink.y, baseline - static_cast<int>(std::ceil(0.95 * size)));
  const int bottom = std::max(ink.y + ink.height, baseline + static_cast<int>(std::ceil(0.25 * size)));
  cv::Mat mask = cv::Mat::zeros(bottom - top, line.width + 1, CV_8U);
  FT_Bitmap bitmap{};
  bitmap.rows = mask.rows;
  bitmap.width = bitmap.pitch = mask.cols;
  bitmap.buffer = mask.data;
  bitmap.num_grays = 256;
  bitmap.pixel_mode = FT_PIXEL_MODE_GRAY;
  pango_ft2_render_layout(&bitmap, layout, -line.x, -top);
  return mask;
}

bool can_draw(const std::string& text) {
  const std::lock_guard lock(layout_mutex);
  return pango_layout_get_unknown_glyphs_count(laid_out(text, 12)) == 0;
}

void stamp(cv::Mat& image, const cv::Mat& mask, cv::Point corner, const cv::Scalar& ink) {
  const cv::Rect area = cv::Rect(corner, mask.size()) & cv::Rect({}, image.size());
  for (int y = area.y; y < area.br().y; ++y) {
    for (int x = area.x; x < area.br().x; ++x) {
      const int opacity = mask.at<uint8_t>(y - corner.y, x - corner.x);
      auto& pixel = image.at<cv::Vec3b>(y, x);
      for (int c = 0; c < 3 && opacity > 0; ++c)
        pixel[c] += (static_cast<int>(ink[c]) - pixel[c]) * opacity / 255;
    }
  }
}

}  // namespace yoke
