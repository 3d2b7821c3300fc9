#pragma once

/// Marks what libranvier.so exports; everything else in it is hidden.
#define RANVIER_API __attribute__((visibility("default")))
