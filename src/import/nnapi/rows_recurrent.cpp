#include "import/nnapi/operation_table.h"

namespace ranvier::nnapi {

OperationRows recurrent_rows() { return {}; }

}  // namespace ranvier::nnapi
