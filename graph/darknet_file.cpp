#include "graph/darknet_file.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <set>

#include "graph/modules.h"

namespace yoke {
namespace {

constexpr size_t max_sections = 4000;
constexpr int largest = 65536;
constexpr int largest_side = 8192;

/// Keys that any layer may have, and that matter only in training.
const std::set<std::string> layer_training_keys{"burnin_update",      "dont_update",        "dropblock",
                                                "dropblock_size_abs", "dropblock_size_rel", "learning_rate",
                                                "onlyforward",        "stopbackward",       "train_only_bn"};
/// Keys of [net] and [yolo] that tune Darknet's own trainer, for which yoke's flags and hyperparameters
/// stand. docs/models.md lists them.
const std::set<std::string> recipe_keys{"batch",
                                        "subdivisions",
                                        "max_batches",
                                        "learning_rate",
                                        "momentum",
                                        "decay",
                                        "burn_in",
                                        "policy",
                                        "steps",
                                        "scales",
                                        "power",
                                        "sgdr_cycle",
                                        "sgdr_mult",
                                        "ema_alpha",
                                        "angle",
                                        "hue",
                                        "saturation",
                                        "exposure",
                                        "mosaic",
                                        "letter_box",
                                        "jitter",
                                        "random",
                                        "resize",
                                        "resize_step",
                                        "num",
                                        "max",
                                        "ignore_thresh",
                                        "truth_thresh",
                                        "iou_thresh",
                                        "iou_loss",
                                        "iou_normalizer",
                                        "obj_normalizer",
                                        "cls_normalizer",
                                        "max_delta",
                                        "objectness_smooth",
                                        "nms_kind",
                                        "beta_nms",
                                        "max_chart_loss",
                                        "loss_scale",
                                        "use_cuda_graph"};

/// Calls `use(number, line)` with each line that says something, without its blanks, as Darknet reads it.
void for_each_line(std::string_view text, const std::function<bool(int, const std::string&)>& use) {
  if (text.starts_with("\xEF\xBB\xBF")) text.remove_prefix(3);
  for (int number = 1; !text.empty(); ++number) {
    const size_t end = std::min(text.find_first_of("\r\n"), text.size());
    std::string line(text.substr(0, std::min(end, text.substr(0, end).find_first_of("#;"))));
    text.remove_prefix(std::min(text.size(), end + (text.substr(end).starts_with("\r\n") ? 2 : 1)));
    std::erase_if(line, [](char letter) { return letter == ' ' || letter == '\t'; });
    if (!line.empty() && !use(number, line)) return;
  }
}

class Section {
 public:
  std::string name, where;

  Section(std::string header, std::string place) : name(std::move(header)), where(std::move(place)) {}
  void add(const std::string& line, const std::string& place) {
    const size_t equals = line.find('=');
    require(equals != std::string::npos, "{}: expected key=value or a [section], not {:?}", place,
            line.substr(0, 80));
    // Of a key that is repeated, Darknet reads the first.
    entries_.emplace(line.substr(0, equals), Entry{line.substr(equals + 1), place});
  }

  bool has(const std::string& key) const { return entries_.contains(key); }
  std::string word(const std::string& key, const std::string& fallback) const {
    read_.insert(key);
    return has(key) ? entries_.at(key).value : fallback;
  }
  const std::string& place(const std::string& key) const { return has(key) ? entries_.at(key).where : where; }

  std::vector<double> numbers(const std::string& key, double lowest, double highest) const {
    require(has(key), "{}: {} needs {}=", where, name, key);
    const std::string text = word(key, "");
    std::vector<double> values;
    for (const char *at = text.data(), *end = at + text.size(); at < end || values.empty();) {
      const auto [next, error] = std::from_chars(at, end, values.emplace_back());
      if (error != std::errc() || (next != end && *next != ',') ||
          !(values.back() >= lowest && values.back() <= highest) || values.size() > 256) {
        refuse("{}: {} must be from {} to {}, not {:?}", place(key), key, lowest, highest,
               text.substr(0, 80));
      }
      at = next == end ? end : next + 1;
    }
    return values;
  }
  std::vector<int> integers(const std::string& key, int lowest, int highest) const {
    std::vector<int> values;
    for (const double value : numbers(key, lowest, highest)) {
      require(value == std::floor(value), "{}: {} must be whole, not {}", place(key), key, value);
      values.push_back(static_cast<int>(value));
    }
    return values;
  }
  int integer(const std::string& key, std::optional<int> fallback, int lowest = 1,
              int highest = largest) const {
    if (fallback && !has(key)) return *fallback;
    const std::vector<int> values = integers(key, lowest, highest);
    require(values.size() == 1, "{}: {} must be one number", place(key), key);
    return values[0];
  }

  /// Whether the key is there with that value.
  bool has(const std::string& key, double value) const {
    if (!has(key)) return false;
    const std::string& text = entries_.at(key).value;
    double given = NAN;
    return std::from_chars(text.data(), text.data() + text.size(), given).ptr == text.data() + text.size() &&
           given == value;
  }
  /// Whether the key has that value. If so, the key counts as read.
  bool takes(const std::string& key, double value) const {
    if (has(key, value)) read_.insert(key);
    return has(key, value);
  }

  std::vector<std::string> unread_keys() const {
    std::vector<std::string> keys;
    for (const auto& entry : entries_) {
      if (!read_.contains(entry.first)) keys.push_back(entry.first);
    }
    return keys;
  }

 private:
  struct Entry {
    std::string value, where;
  };
  std::map<std::string, Entry> entries_;
  mutable std::set<std::string> read_;
};

std::vector<Section> read_sections(const NamedText& source) {
  static const std::map<std::string, std::string> aliases{
      {"[network]", "[net]"}, {"[conv]", "[convolutional]"}, {"[max]", "[maxpool]"}, {"[avg]", "[avgpool]"}};
  std::vector<Section> sections;
  for_each_line(source.text, [&](int number, const std::string& line) {
    const std::string place = fmt::format("{}:{}", source.name, number);
    if (line.starts_with('[')) {
      require(sections.size() < max_sections, "{}: a model may have at most {} sections", place,
              max_sections);
      sections.emplace_back(aliases.contains(line) ? aliases.at(line) : line.substr(0, 80), place);
    }
    require(!sections.empty() && sections[0].name == "[net]", "{}: the first section must be [net]", place);
    if (!line.starts_with('[')) sections.back().add(line, place);
    return true;
  });
  require(!sections.empty(), "{} is empty", source.name);
  return sections;
}

std::string activation_of(const Section& section, const char* fallback) {
  static const std::map<std::string, std::string> constructors{
      {"linear", "nn.Identity()"},  {"leaky", "nn.LeakyReLU(0.1)"}, {"mish", "nn.Mish()"},
      {"logistic", "nn.Sigmoid()"}, {"swish", "nn.SiLU()"},         {"silu", "nn.SiLU()"},
      {"relu", "nn.ReLU()"},        {"relu6", "nn.ReLU6()"},        {"elu", "nn.ELU()"}};
  const auto found = constructors.find(section.word("activation", fallback));
  require(found != constructors.end(), "{}: unknown activation {:?}", section.place("activation"),
          section.word("activation", "").substr(0, 80));
  return found->second;
}

template <class... Each>
void add(std::vector<Argument>& arguments, const Each&... values) {
  (arguments.push_back({fmt::format("{}", values)}), ...);
}

/// Refuses a key that nothing has read, since it might change the network. A key that can change only
/// training is refused when the model is trained.
void check_unread_keys(const Section& section, ModelFile& file) {
  const bool is_layer = section.name != "[net]" && section.name != "[yolo]";
  for (const std::string& key : section.unread_keys()) {
    require(!is_layer || layer_training_keys.contains(key), "{}: yoke's {} has no {:?}", section.place(key),
            section.name, key.substr(0, 80));
    // A layer's learning rate is a factor, so 1 changes nothing. Every other key is off at zero.
    const bool is_rate = key == "learning_rate" && section.name != "[net]";
    const bool is_idle = is_rate ? section.has(key, 1) : section.has(key, 0) || recipe_keys.contains(key);
    if (is_idle || !file.why_untrainable.empty()) continue;
    file.why_untrainable =
        fmt::format("{}: yoke cannot train with {:?}; remove that line{}", section.place(key),
                    (key + "=" + section.word(key, "")).substr(0, 80),
                    is_layer ? ". stopbackward=1 and --freeze keep layers as they are" : "");
  }
}

/// Labels may depend on a side or a colour, so augmentation that the file turns off stays off.
std::string hyperparameters_of(const Section& net) {
  std::string text;
  if (net.takes("flip", 0)) text += "fliplr: 0\n";
  if (net.takes("flip", 1)) text += "fliplr: 0.5\n";
  if (net.takes("mosaic", 0)) text += "mosaic: 0\n";
  if (net.takes("hue", 0)) text += "hsv_h: 0\n";
  if (net.takes("saturation", 1)) text += "hsv_s: 0\n";
  if (net.takes("exposure", 1)) text += "hsv_v: 0\n";
  return text;
}

class Reader {
 public:
  explicit Reader(ModelFile& file) : file_(file), keeps_classes_(file.classes == 0) {}

  void read(const Section& section, const Section* next) {
    const auto index = static_cast<int>(file_.layers.size());
    LayerSpec layer{section.where, {index - 1}, 1, section.name, {}};
    std::vector<Argument> arguments;
    const auto add_sources = [&](const char* key) {
      for (const int from : section.integers(key, -largest, largest)) {
        layer.from.push_back(from < 0 ? index + from : from);
        require(layer.from.back() >= 0 && layer.from.back() < index,
                "{}: layer {} cannot read from {}: {} must name an earlier layer", section.place(key), index,
                from, key);
      }
    };
    if (section.name == "[convolutional]") {
      read_convolution(section, next != nullptr && next->name == "[yolo]" ? next : nullptr, layer, arguments);
    } else if (section.name == "[route]") {
      layer.from.clear();
      add_sources("layers");
      const int groups = section.integer("groups", 1);
      add(arguments, groups, section.integer("group_id", 0, 0, groups - 1));
    } else if (section.name == "[shortcut]" || section.name == "[sam]" ||
               section.name == "[scale_channels]") {
      add_sources("from");
      add(arguments, activation_of(section, "linear"));
    } else if (section.name == "[maxpool]") {
      const int stride = section.integer("stride", 1);
      add(arguments, section.integer("size", stride), stride);
    } else if (section.name == "[upsample]") {
      add(arguments, section.integer("stride", 2));
    } else if (section.name == "[dropout]") {
      const double probability = section.has("probability") ? section.numbers("probability", 0, 1)[0] : 0.2;
      require(probability < 1, "{}: probability must be below 1", section.place("probability"));
      add(arguments, probability);
    } else if (section.name == "[yolo]") {
      require(index > 0 && file_.layers.back().module == "[prediction]",
              "{}: [yolo] must follow a [convolutional]", section.where);
    } else {
      require(section.name == "[avgpool]", "{}: yoke has no section {:?}", section.where, section.name);
    }
    // A larger number lasts only for so many iterations, which a static graph cannot follow.
    if (section.takes("stopbackward", 1)) {
      for (LayerSpec& earlier : file_.layers) earlier.is_frozen = earlier.freezes_norms = true;
      layer.is_frozen = true;
    }
    check_unread_keys(section, file_);
    layer.arguments = Arguments(std::move(arguments));
    file_.layers.push_back(std::move(layer));
  }

 private:
  void read_convolution(const Section& section, const Section* yolo, LayerSpec& layer,
                        std::vector<Argument>& arguments) {
    const int filters = section.integer("filters", 1);
    const int size = section.integer("size", 1);
    const int dilation = section.integer("dilation", 1, 1, 256);
    const int padding = section.integer("padding", 0, 0);
    add(arguments, filters, size, section.integer("stride", 1),
        (section.integer("pad", 0, 0) > 0 ? size / 2 : padding) * dilation, section.integer("groups", 1),
        dilation);
    const std::string activation = activation_of(section, "logistic");
    const bool normalizes = section.integer("batch_normalize", 0, 0, 1) == 1;
    if (yolo == nullptr) return add(arguments, activation, normalizes);

    // With new_coords the convolution applies the sigmoid, which here is part of decoding.
    const bool is_new = yolo->integer("new_coords", 0, 0, 1) == 1;
    require(
        !normalizes && (activation == "nn.Identity()" || (is_new && activation == "nn.Sigmoid()")),
        "{}: the layer before [yolo] must be linear, or logistic with new_coords=1, and without batch norm",
        section.where);
    const int classes = yolo->integer("classes", 20, 1, max_classes);
    const int anchors = read_anchors(*yolo);
    if (keeps_classes_) {
      require(file_.classes == 0 || file_.classes == classes, "{}: the [yolo] sections differ in classes",
              yolo->place("classes"));
      require(filters == anchors * (first_class_logit + classes),
              "{}: filters must be {}: {} anchors times 5 + {} classes", section.place("filters"),
              anchors * (first_class_logit + classes), anchors, classes);
      file_.classes = classes;
    }
    layer.module = "[prediction]";
    const double span = yolo->has("scale_x_y") ? yolo->numbers("scale_x_y", 1, 4)[0] : 1;
    const bool is_native = file_.dialect->is_native_darknet;
    add(arguments, is_native ? span : 2, is_native && !is_new);
  }

  int read_anchors(const Section& yolo) {
    const std::vector<double> sides = yolo.numbers("anchors", 0.001, 100000);
    const auto count = static_cast<int>(sides.size() / 2);
    require(sides.size() % 2 == 0, "{}: anchors must be pairs of width and height", yolo.place("anchors"));
    require(file_.anchors.size() < AnchorGrid::max_levels, "{}: a model may have at most {} [yolo] sections",
            yolo.where, AnchorGrid::max_levels);
    std::vector<double>& level = file_.anchors.emplace_back(yolo.has("mask") ? std::vector<double>() : sides);
    if (yolo.has("mask")) {
      for (const size_t anchor : yolo.integers("mask", 0, count - 1))
        level.insert(level.end(), {sides[2 * anchor], sides[2 * anchor + 1]});
    }
    require(level.size() == file_.anchors[0].size(), "{}: every mask needs the same number of anchors",
            yolo.place("mask"));
    return file_.anchors_per_level();
  }

  ModelFile& file_;
  bool keeps_classes_;
};

}  // namespace

bool is_darknet_file(std::string_view text) {
  bool starts_with_section = false;
  for_each_line(text, [&](int /*number*/, const std::string& line) {
    starts_with_section = line.starts_with('[') && line.ends_with(']') && line.find(',') == std::string::npos;
    return false;
  });
  return starts_with_section;
}

void read_darknet_file(ModelFile& file) {
  const std::vector<Section> sections = read_sections(file.source);
  const Section& net = sections[0];
  const std::string dialect = net.word("dialect", "darknet");
  if (file.dialect == nullptr) file.dialect = &find_dialect(dialect, net.place("dialect"));
  require(file.dialect == &darknet_dialect || file.dialect == &native_darknet_dialect,
          "{}: a .cfg file is in the dialect darknet or darknet-native, not {}", file.source.name,
          file.dialect->name);
  file.input_channels = net.integer("channels", 3, 1, max_input_channels);
  file.norm_epsilon =
      net.has("norm_epsilon") ? net.numbers("norm_epsilon", 1e-12, 1)[0] : file.dialect->norm_epsilon;
  if (const int side =
          std::max(net.integer("width", 0, 0, largest_side), net.integer("height", 0, 0, largest_side));
      side > 0)
    file.image_size = side;
  file.hyperparameters = hyperparameters_of(net);
  check_unread_keys(net, file);
  Reader reader(file);
  for (size_t i = 1; i < sections.size(); ++i)
    reader.read(sections[i], i + 1 < sections.size() ? &sections[i + 1] : nullptr);
  require(!file.anchors.empty(), "{} has no [yolo] section", file.source.name);
}

std::string upgraded_darknet_text(std::string_view stored) {
  static const std::map<std::string, std::set<std::string>> keys_then_read{
      {"[net]", {"dialect", "channels"}},
      {"[network]", {"dialect", "channels"}},
      {"[yolo]", {"anchors", "mask", "classes", "new_coords", "scale_x_y"}}};
  std::string text;
  auto listed = keys_then_read.end();
  for_each_line(stored, [&](int /*number*/, const std::string& line) {
    const std::string key = line.substr(0, line.find('='));
    if (line.starts_with('[')) {
      listed = keys_then_read.find(line);
    } else if (listed != keys_then_read.end() ? !listed->second.contains(key)
                                              : layer_training_keys.contains(key)) {
      return true;
    }
    text += line + (line == "dialect=darknet-native" ? "\nnorm_epsilon=1e-6\n" : "\n");
    return true;
  });
  return text;
}

std::string portable_darknet_text(const ModelFile& file) {
  std::string text;
  for_each_line(file.source.text, [&](int /*number*/, const std::string& line) {
    // A dataset may have changed the channels that the file states.
    const bool is_stale = line.starts_with("channels=") && (file.input_channels != 3 || line != "channels=3");
    if (line.starts_with("dialect=") || is_stale) return true;
    const bool is_first = text.empty();
    text += line + "\n";
    if (is_first) text += fmt::format("dialect={}\n", file.dialect->name);
    if (is_first && file.input_channels != 3) text += fmt::format("channels={}\n", file.input_channels);
    return true;
  });
  return text;
}

}  // namespace yoke
