// The Python package's video module. OpenCV's videoio would bring 270 MB of libraries, so this leaves the
// codecs to PyAV, an optional package. PyAV runs in a process of its own, pyav_helper.py, which serves the
// command as well as the extension. That file describes the messages.
#include <opencv2/core.hpp>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdlib>
#include <cstring>

#include "engine/error.h"
#include "engine/installation.h"
#include "infer/video.h"

namespace yoke {
namespace {

/// A running pyav_helper.py, whose standard input is a socket to this process.
class PyAvProcess {
 public:
  explicit PyAvProcess(std::string role) {
    const char* chosen = std::getenv("YOKE_PYTHON");
    std::string python = chosen != nullptr && *chosen != 0 ? chosen : "python3";
    std::string script = module_folder() / "pyav_helper.py";
    const std::array<char*, 4> words{python.data(), script.data(), role.data(), nullptr};
    std::array<int, 2> ends{};
    ensure(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) == 0, "cannot start {}: {}",
           python, std::strerror(errno));

    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDIN_FILENO);
    // In a process group of its own, the helper does not get the terminal's Ctrl-C, so it can finish its
    // file.
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);
    const int failure = posix_spawnp(&process_, python.c_str(), &actions, &attributes, words.data(), environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);
    if (failure != 0) close(ends[0]);
    ensure(failure == 0, "cannot start {}, which handles video: {}", python, std::strerror(failure));
    socket_ = ends[0];
  }

  PyAvProcess(const PyAvProcess&) = delete;
  PyAvProcess& operator=(const PyAvProcess&) = delete;

  /// The helper ends when it reads the end of its input. A forked child may hold the socket too, so closing
  /// it is not enough.
  ~PyAvProcess() {
    shutdown(socket_, SHUT_RDWR);
    close(socket_);
    TEMP_FAILURE_RETRY(waitpid(process_, nullptr, 0));
  }

  /// False if the helper has ended.
  bool send_bytes(const void* bytes, size_t size) const {
    for (size_t done = 0; done < size;) {
      const ssize_t sent = TEMP_FAILURE_RETRY(
          send(socket_, static_cast<const char*>(bytes) + done, size - done, MSG_NOSIGNAL));
      if (sent <= 0) return false;
      done += sent;
    }
    return true;
  }

  void send_numbers(std::initializer_list<int64_t> numbers) const {
    send_bytes(numbers.begin(), numbers.size() * sizeof(int64_t));
  }

  /// An address may hold a password, so it does not go on the helper's command line, which all users can
  /// read.
  void send_text(const std::string& text) const {
    send_numbers({std::ssize(text)});
    send_bytes(text.data(), text.size());
  }

  void receive_bytes(void* bytes, size_t size) const {
    for (size_t done = 0; done < size;) {
      const ssize_t received =
          TEMP_FAILURE_RETRY(recv(socket_, static_cast<char*>(bytes) + done, size - done, MSG_WAITALL));
      ensure(received > 0, "the process that handles video has ended");
      done += received;
    }
  }

  template <size_t Count>
  std::array<int64_t, Count> receive_numbers() const {
    std::array<int64_t, Count> numbers{};
    receive_bytes(numbers.data(), sizeof(numbers));
    return numbers;
  }

 private:
  pid_t process_ = 0;
  int socket_ = -1;
};

class PyAvCopy final : public VideoCopy {
 public:
  bool open(const std::string& path, int64_t frames_in_1000_seconds, cv::Size size) const {
    helper_.send_text(path);
    helper_.send_numbers({frames_in_1000_seconds, size.width, size.height});
    return helper_.receive_numbers<1>()[0] != 0;
  }

  void write(const cv::Mat& frame) override {
    const cv::Mat packed = frame.isContinuous() ? frame : frame.clone();
    helper_.send_numbers({packed.cols, packed.rows});
    helper_.send_bytes(packed.data, packed.total() * packed.elemSize());
  }

 private:
  PyAvProcess helper_{"write"};
};

class PyAvVideo final : public Video {
 public:
  bool open(const std::string& source, bool is_camera) {
    helper_.send_text(source);
    helper_.send_numbers({is_camera ? 1 : 0});
    const auto [has_pyav, is_open, stated, rate] = helper_.receive_numbers<4>();
    require(has_pyav != 0, "video needs PyAV; pip install 'yoke[video]' adds it");
    frames_stated_ = stated;
    frames_in_1000_seconds_ = rate;
    return is_open != 0;
  }

  int64_t frames_read() const override { return frames_read_; }
  int64_t frames_stated() const override { return frames_stated_; }

  bool has_frames_after_failure() override {
    helper_.send_numbers({-1});
    return helper_.receive_numbers<1>()[0] != 0;
  }

  cv::Mat read(int skipped) override {
    helper_.send_numbers({skipped});
    const auto [count, width, height, left_turns] = helper_.receive_numbers<4>();
    frames_read_ = count;
    if (width == 0) return {};
    cv::Mat frame(static_cast<int>(height), static_cast<int>(width), CV_8UC3);
    helper_.receive_bytes(frame.data, frame.total() * frame.elemSize());
    if (left_turns == 0) return frame;
    static constexpr std::array turns{cv::ROTATE_90_COUNTERCLOCKWISE, cv::ROTATE_180,
                                      cv::ROTATE_90_CLOCKWISE};
    cv::Mat upright;
    cv::rotate(frame, upright, turns.at(left_turns - 1));
    return upright;
  }

  std::unique_ptr<VideoCopy> start_copy(const std::string& path, cv::Size size, int slowdown) const override {
    auto copy = std::make_unique<PyAvCopy>();
    return copy->open(path, frames_in_1000_seconds_ / slowdown, size) ? std::move(copy) : nullptr;
  }

 private:
  PyAvProcess helper_{"read"};
  int64_t frames_read_ = 0, frames_stated_ = 0, frames_in_1000_seconds_ = 0;
};

}  // namespace
}  // namespace yoke

yoke::Video* yoke_open_video(const char* source, bool is_camera) {
  auto video = std::make_unique<yoke::PyAvVideo>();
  return video->open(source, is_camera) ? video.release() : nullptr;
}
