// How the ranks of a job prove to each other that they belong to it, without sending its key.
#pragma once

#include <string>

namespace yoke {

/// The secret that the ranks of the job named `job` have in common: that name and $YOKE_JOB_KEY. Without
/// either, it is the contents of a private file of this user's, which is made when it is first needed.
std::string job_key(const std::string& job);
/// For a message: how to give all ranks the same key.
std::string job_key_advice();

/// 128 random bits, in hexadecimal.
std::string random_token();
/// HMAC-SHA256.
std::string signature(const std::string& key, const std::string& text);

}  // namespace yoke
