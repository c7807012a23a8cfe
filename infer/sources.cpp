#include "infer/sources.h"

#include <fnmatch.h>
#include <glob.h>

#include <algorithm>
#include <optional>
#include <set>

#include "data/distinct_names.h"
#include "data/read/folders.h"
#include "data/read/stack_file.h"
#include "data/read/text_lines.h"
#include "engine/error.h"

namespace yoke {
namespace {

using enum Source::Kind;

std::optional<Source::Kind> source_kind(const fs::path& path) {
  static const std::set<std::string> videos{".asf", ".avi",  ".flv", ".gif", ".m4v",  ".mkv", ".mov",
                                            ".mp4", ".mpeg", ".mpg", ".ts",  ".webm", ".wmv"};
  if (videos.contains(extension_of(path.native()))) return video;
  if (is_image_name(path.native())) return image;
  return {};
}

std::vector<fs::path> glob_matches(const std::string& pattern) {
  glob_t found{};
  glob(pattern.c_str(), GLOB_TILDE, nullptr, &found);
  std::vector<fs::path> paths(found.gl_pathv, found.gl_pathv + found.gl_pathc);
  globfree(&found);
  return paths;
}

/// A '*' matches slashes here, so "/**/" already stands for one folder or more. Each is also tried as none.
bool fits_glob(std::string pattern, const std::string& path, size_t from = 0) {
  const size_t any = pattern.find("/**/", from);
  if (any == std::string::npos) return fnmatch(pattern.c_str(), path.c_str(), 0) == 0;
  return fits_glob(pattern, path, any + 3) || fits_glob(pattern.erase(any, 3), path, any);
}

/// "**" stands for any number of folders.
std::vector<fs::path> matches(const std::string& pattern) {
  const size_t any = pattern.find("**");
  if (any == std::string::npos) return glob_matches(pattern);
  const std::string rest = pattern.substr(any + 2);
  const std::string tail = rest.starts_with('/') ? "*" + rest : "*/*" + rest;
  std::vector<fs::path> paths;
  for (const fs::path& root : glob_matches(any == 0 ? "./" : pattern.substr(0, any))) {
    std::error_code error;
    for (const auto& entry :
         fs::recursive_directory_iterator(root, fs::directory_options::skip_permission_denied, error)) {
      const std::string below = "/" + entry.path().lexically_relative(root).string();
      if (fits_glob(tail, below)) paths.push_back(entry.path().lexically_normal());
    }
  }
  return paths;
}

std::vector<fs::path> folder_entries(const fs::path& folder) {
  std::error_code error;
  const fs::directory_iterator entries(folder, error);
  require(!error, "--source: cannot read {}: {}", folder.string(), error.message());
  return {begin(entries), end(entries)};
}

bool is_address(const std::string& pattern) {
  return pattern.find("://") != std::string::npos;
}

/// The host and port in what follows "://". People do not escape their passwords, so one may hold '/' or '@',
/// and lie before the host or after it. Where that leaves a doubt which part is the host, this is empty.
std::string_view host_of(std::string_view address) {
  constexpr std::string_view digits = "0123456789";
  const auto authority_of = [](std::string_view text) { return text.substr(0, text.find_first_of("/?#")); };
  const std::string_view first = authority_of(address);
  const size_t last_at = address.rfind('@');
  if (last_at != std::string_view::npos && last_at > first.size() &&
      first.find_first_of(":@") != std::string_view::npos) {
    // A second '@' may be the password's or the query's, and digits after the colon a password or a port.
    const bool may_be_port = first.find_first_not_of(digits, first.rfind(':') + 1) == std::string_view::npos;
    if (address.find('@') != last_at || may_be_port) return {};
    address.remove_prefix(last_at + 1);
  } else {
    address.remove_prefix(first.rfind('@') + 1);
  }
  const std::string_view authority = authority_of(address);
  size_t end = authority.starts_with('[') ? authority.find(']') + 1 : authority.find_first_of(":;&,= ");
  if (end < authority.size() && authority[end] == ':' &&
      authority.find_first_not_of(digits, end + 1) == std::string_view::npos) {
    end = authority.size();
  }
  return authority.substr(0, end);
}

std::string plain_stem(const Source& source) {
  if (source.is_file()) return fs::path(source.path).stem();
  return source.kind == camera ? "camera" + source.path : "stream";
}

/// A file that is missing is named when its turn comes, like one that is damaged.
void add_listed(const fs::path& list, std::vector<Source>& sources) {
  const size_t before = sources.size();
  const std::string text = read_text(list);
  for (const std::string_view written : lines_of(text)) {
    if (written.empty()) continue;
    const std::string line(written);
    std::error_code error;
    const fs::path beside = list.parent_path() / line;
    const std::string path =
        !is_address(line) && exists(beside, error) ? beside.lexically_normal().string() : line;
    if (is_address(path) || fs::is_directory(path, error)) {
      add_sources(path, sources);
    } else {
      sources.push_back({path, source_kind(path).value_or(image)});
    }
  }
  require(sources.size() > before, "--source: {} lists nothing", list.string());
}

}  // namespace

void add_sources(const std::string& pattern, std::vector<Source>& sources) {
  std::error_code error;
  const fs::file_status status = fs::status(pattern, error);
  if (exists(status) && !is_directory(status)) {
    if (extension_of(pattern) == ".txt") return add_listed(pattern, sources);
    return sources.push_back({pattern, source_kind(pattern).value_or(image)});
  }
  if (is_address(pattern)) return sources.push_back({pattern, stream});
  if (!exists(status) && !pattern.empty() && pattern.size() < 4 &&
      pattern.find_first_not_of("0123456789") == std::string::npos) {
    return sources.push_back({pattern, camera});
  }
  const bool is_glob = !exists(status) && pattern.find_first_of("*?[") != std::string::npos;
  require(is_glob || exists(status), "--source: {} does not exist", pattern);
  std::vector<fs::path> found = is_glob ? matches(pattern) : folder_entries(pattern);
  std::ranges::sort(found);
  std::vector<std::string> paths(found.begin(), found.end());
  drop_cached_arrays(paths);
  const size_t before = sources.size();
  for (const std::string& path : paths) {
    const auto kind = source_kind(path);
    if (kind && !name_of_file(path).starts_with('.') && !fs::is_directory(path, error)) {
      sources.push_back({path, *kind});
    }
  }
  require(sources.size() > before, "--source: {} has no image or video{}", pattern,
          is_glob ? "" : fmt::format("; for its subfolders, use '{}'", (fs::path(pattern) / "**").string()));
}

std::string Source::name() const {
  if (kind != stream) return kind == camera ? "camera " + path : path;
  const size_t scheme_end = path.find("://") + 3;
  const std::string_view host = host_of(std::string_view(path).substr(scheme_end));
  return path.substr(0, scheme_end).append(host.empty() ? "..." : host);
}

std::vector<Source> find_sources(const std::vector<std::string>& patterns) {
  std::vector<Source> sources;
  for (const std::string& pattern : patterns) add_sources(pattern, sources);
  give_distinct_stems(sources);
  return sources;
}

void give_distinct_stems(std::vector<Source>& sources) {
  std::vector<std::string> stems;
  stems.reserve(sources.size());
  for (const Source& source : sources) stems.push_back(plain_stem(source));
  stems = made_distinct(std::move(stems));
  // The files of a video's frames are named STEM_NUMBER, so no other source may have such a stem.
  std::set<std::string> videos;
  for (size_t i = 0; i < sources.size(); ++i) {
    if (sources[i].kind != image) videos.insert(stems[i] + "_");
  }
  for (std::string& stem : stems) {
    if (videos.contains(stem.substr(0, stem.find_last_not_of("0123456789") + 1))) stem += "-2";
  }
  stems = made_distinct(std::move(stems));
  for (size_t i = 0; i < sources.size(); ++i) sources[i].stem = stems[i];
}

}  // namespace yoke
