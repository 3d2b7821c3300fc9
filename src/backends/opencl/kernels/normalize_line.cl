// L2 normalisation, and for floats also normalisation by a line's own mean and variance.

#include "team.cl"

#if INTEGER

KERNEL normalize_line(struct Lines lines, int x_zero, int y_zero, ARGUMENT(x), ARGUMENT(y)) {
  local long shared[GROUP_SIZE];
  OPEN(x);
  const Team team = join_team(lines.teams);
  const int start = line_start(lines, team);
  long squares = 0;
  ALONG_LINE(at) squares += (load_byte(x, at) - x_zero) * (load_byte(x, at) - x_zero);
  TEAM_SUM(long, team, shared, squares);
  if (!team.is_real) return;

  int halvings = 0;
  for (; squares > INT_MAX; squares /= 4) ++halvings;
  struct Multiplier inverse = inverse_root((int)squares);
  inverse.exponent += (x.type == INT8 ? 7 : 0) - halvings;
  ALONG_LINE(at) {
    const int value = (load_byte(x, at) - x_zero) * (x.type == INT8 ? 1 : 128);
    TENSOR(y).data[at] = (uchar)(clamp(multiply_exact(value, inverse), -128, 127) + y_zero);
  }
}

#else

// Where element `index` of a line lies, if each `group` of them are neighbours.
INLINE int place_in_line(struct Lines lines, int group, int index) {
  return group == 1 ? index * lines.inner : index / group * group * lines.inner + index % group;
}

#define ALONG_GROUP(at)                                                                 \
  for (int index = team.lane, at;                                                       \
       index < lines.extent && (at = start + place_in_line(lines, group, index), true); \
       index += team.lanes)

// `loops` leads from an element of x to those of the scale and the bias.
KERNEL normalize_line(struct Lines lines, int by_moments, int group, float epsilon, int rank,
                      ARGUMENT(loops), ARGUMENT(scale), ARGUMENT(bias), ARGUMENT(x), ARGUMENT(y)) {
  local float sums[GROUP_SIZE];
  local float sums_of_squares[GROUP_SIZE];
  OPEN(x);
  OPEN(scale);
  OPEN(bias);
  const Team team = join_team(lines.teams);
  const int start = line_start(lines, team) + team.item % lines.inner * (group - 1);
  // Measuring from the first element keeps the digits of a line that lies far from zero.
  const float origin = by_moments ? load_float(x, start) : 0;
  float mean = 0;
  if (by_moments) ALONG_GROUP(at) mean += load_float(x, at) - origin;
  TEAM_SUM(float, team, sums, mean);
  mean /= lines.extent;
  float squares = 0;
  ALONG_GROUP(at) {
    const float centred = load_float(x, at) - origin - mean;
    squares += centred * centred;
  }
  TEAM_SUM(float, team, sums_of_squares, squares);
  if (!team.is_real) return;

  const float root = sqrt(by_moments ? squares / lines.extent + epsilon : squares);
  const float divisor = by_moments ? root : MAXIMUM(root, epsilon);
  ALONG_GROUP(at) {
    const int3 places = locate(TENSOR(loops), rank, at);
    float value = (load_float(x, at) - origin - mean) / divisor;
    if (is_present(scale)) value *= load_float(scale, places.x);
    if (is_present(bias)) value += load_float(bias, places.y);
    store_float(TENSOR(y), at, value);
  }
}

#endif
