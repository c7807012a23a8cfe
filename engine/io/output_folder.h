// The one way in which a command writes into a folder of results.
//
//   OutputFolder folder("runs/detect/exp");
//   folder.protect(source);                   // An input is never replaced.
//   folder.require_free("labels/a.txt");      // Refuses early, before any work is done.
//   folder.write("labels/a.txt", text);
//   OutputFolder::Draft video = folder.draft("a.mp4");
//   encode(video.path());
//   video.commit();
#pragma once

#include <map>
#include <mutex>
#include <set>
#include <vector>

#include "engine/io/files.h"

namespace yoke {

/// What yoke has written into a folder, as the folder's `.yoke-output` file lists it. Each file is listed
/// with a digest, so one that somebody has edited or replaced no longer counts as yoke's.
class OutputRecord {
 public:
  static constexpr auto file_name = ".yoke-output";

  /// Only reads, and is empty if the folder has no record.
  explicit OutputRecord(fs::path folder);

  const fs::path& path() const { return folder_; }
  /// The id of the last run that began here; empty if none has.
  std::string run_id() const;
  /// The listed names, relative to the folder. The files may have been changed or removed since.
  std::vector<fs::path> names() const;
  /// The note that the file was written with, often empty; nothing if the file is not as yoke wrote it.
  std::optional<std::string> note_of(const fs::path& name) const;
  /// Whether the name is unused, or its file is as yoke wrote it.
  bool is_free(const fs::path& name) const;

 protected:
  mutable std::mutex mutex_;

 private:
  struct Version {
    std::string digest, note;
  };

  /// Reads the lines that are new. A command that replaces nothing never does, so it holds no list.
  void catch_up() const;

  fs::path folder_;
  mutable std::streamoff bytes_read_ = 0;
  mutable std::string run_id_;
  /// Oldest first. The newest need not be the one on disk, since a kill may have prevented its rename.
  mutable std::map<std::string, std::vector<Version>> versions_;
};

/// A folder that this process has locked. A file appears in it whole or not at all, and replaces only what
/// yoke itself wrote there. Names are relative to the folder. Several threads may write different files.
class OutputFolder : public OutputRecord {
 public:
  enum class Survives {
    kill,
    /// Waits for the disk, which takes milliseconds.
    power_cut
  };

  /// A hidden file with the same extension, which is removed unless it is committed.
  class Draft {
   public:
    Draft(Draft&& other) noexcept;
    ~Draft();

    const fs::path& path() const { return path_; }
    /// Gives the file its name. `note` is one word, which `note_of` returns.
    void commit(Survives survives = Survives::kill, const std::string& note = "");

   private:
    friend class OutputFolder;
    Draft(OutputFolder& folder, fs::path name, fs::path path);

    OutputFolder& folder_;
    fs::path name_, path_;
  };

  /// Creates the folder if need be. Refuses one that another process holds.
  explicit OutputFolder(const fs::path& folder);
  /// A folder that nothing was written to is left as it was found.
  ~OutputFolder();

  /// From now on this file is not replaced under any of its names, even if yoke wrote it.
  void protect(const fs::path& input);
  /// Refuses if writing `name` would replace an input, or a file that is not as yoke wrote it.
  void require_free(const fs::path& name) const;

  /// These make the subfolders of `name`, and refuse as `require_free` does.
  Draft draft(const fs::path& name);
  void write(const fs::path& name, std::string_view contents, Survives survives = Survives::kill);
  /// Removes the file if it is as yoke wrote it, and no input.
  void remove(const fs::path& name);

  /// Lists a file that is already there as yoke's.
  void adopt(const fs::path& name, const std::string& note = "");
  void set_run_id(const std::string& id);
  /// Removes every file that is as yoke wrote it, and the record.
  void clear();

 private:
  void lock();
  void add_line(const std::string& line);
  void list(const fs::path& name, const fs::path& file, const std::string& note);
  bool is_input(const fs::path& name) const;

  int descriptor_ = -1;
  bool is_new_ = false;
  /// Device and inode.
  std::set<std::pair<uint64_t, uint64_t>> inputs_;
  std::set<fs::path> prepared_folders_;
  int64_t drafts_ = 0;
};

}  // namespace yoke
