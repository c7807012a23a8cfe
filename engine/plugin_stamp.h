// Puts the version that a plugin is built for into its file, where it can be read before anything in it runs.
#pragma once

#define YOKE_STAMP_PREFIX "yoke plugin, built for version "

#ifdef YOKE_PLUGIN_FOR
#define YOKE_QUOTE_TOKENS(tokens) #tokens
#define YOKE_QUOTE(macro) YOKE_QUOTE_TOKENS(macro)
[[gnu::used, gnu::retain]] static const char yoke_plugin_stamp[] =
    YOKE_STAMP_PREFIX YOKE_QUOTE(YOKE_PLUGIN_FOR);
#endif
