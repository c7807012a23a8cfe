// The types that a setting can have: how each is read from text, and how it is stored. The rows of table.cpp
// are made of these.
#pragma once

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <charconv>

#include "train/config/settings.h"

namespace yoke::setting_values {

template <class T>
nlohmann::json encode(const T& value) {
  return value;
}
template <class T>
void decode(const nlohmann::json& stored, T& value) {
  stored.get_to(value);
}

// These are stored by name.
nlohmann::json encode(Optimizer optimizer);
void decode(const nlohmann::json& stored, Optimizer& optimizer);
nlohmann::json encode(DType dtype);
void decode(const nlohmann::json& stored, DType& dtype);
nlohmann::json encode(ImageCaching caching);
void decode(const nlohmann::json& stored, ImageCaching& caching);

template <class T>
nlohmann::json encode(const std::optional<T>& value) {
  return value ? encode(*value) : nlohmann::json();
}
template <class T>
void decode(const nlohmann::json& stored, std::optional<T>& value) {
  value.reset();
  if (!stored.is_null()) decode(stored, value.emplace());
}

template <class T>
StoredField stored_field(T TrainConfig::*member, std::string key = {}, std::string label = {}) {
  return {std::move(key), [member](const TrainConfig& config) { return encode(config.*member); },
          [member](const nlohmann::json& stored, TrainConfig& config) { decode(stored, config.*member); },
          std::move(label)};
}

/// A value of one word. `parse` returns nothing for a word that is not as expected.
template <class T, class Parse>
SettingValue one_word(T TrainConfig::*member, std::string expected, std::string placeholder, Parse parse) {
  const auto read = [member, parse](const Words& words, TrainConfig& config) {
    const auto value = parse(words.at(0));
    if (!value) return false;
    const auto& parsed = *value;
    config.*member = parsed;
    return true;
  };
  return {std::move(expected), std::move(placeholder), read, stored_field(member)};
}

/// Nothing unless the whole word is a number in that range.
template <class Number>
std::optional<Number> number_between(std::string_view word, Number lowest, Number highest) {
  Number value{};
  const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), value);
  const bool is_number = error == std::errc() && end == word.data() + word.size();
  return is_number && value >= lowest && value <= highest ? std::optional(value) : std::nullopt;
}

template <class T, class Number>
SettingValue number(T TrainConfig::*member, Number lowest, Number highest) {
  constexpr bool is_whole = std::is_integral_v<Number>;
  return one_word(member, fmt::format("a {}number from {} to {}", is_whole ? "whole " : "", lowest, highest),
                  is_whole ? "INT" : "NUMBER",
                  [=](const std::string& word) { return number_between(word, lowest, highest); });
}

template <class T>
SettingValue text(T TrainConfig::*member, std::string placeholder) {
  return one_word(member, "text", std::move(placeholder),
                  [](const std::string& word) { return std::optional(word); });
}

/// The width and height of "1280x736", or of the square "640".
std::optional<std::pair<int, int>> parse_width_and_height(const std::string& word);
/// Nothing unless the word is true, false, 1 or 0, in any case.
std::optional<bool> parse_switch(const std::string& word);

template <class T>
SettingValue on_off(T TrainConfig::*member) {
  return one_word(member, "true or false", "", parse_switch);
}

/// A switch that turns its member off.
template <class T>
SettingValue off_on(T TrainConfig::*member) {
  return one_word(member, "true or false", "", [](const std::string& word) {
    const std::optional<bool> is_on = parse_switch(word);
    return is_on ? std::optional(!*is_on) : std::nullopt;
  });
}

// Types that only one setting has.
SettingValue adam_switch();
SettingValue batch_size();
SettingValue byte_count();
SettingValue cache_place();
SettingValue checkpoint_to_resume();
SettingValue class_list();
SettingValue family_name();
SettingValue generation_count();
SettingValue hyperparameter_file();
SettingValue image_sizes();
SettingValue layer_numbers();
SettingValue optimizer_name();
SettingValue precision_name();
SettingValue random_seed();
SettingValue scoring_family_name();
SettingValue size_range();
SettingValue split_fractions();
SettingValue split_name();

}  // namespace yoke::setting_values
