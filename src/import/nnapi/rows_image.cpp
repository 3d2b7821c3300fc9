#include "import/nnapi/operation_table.h"

namespace ranvier::nnapi {

OperationRows image_rows() { return {}; }

}  // namespace ranvier::nnapi
