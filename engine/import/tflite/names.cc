#include "engine/import/tflite/names.h"

#include <iterator>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/string_view.h"

namespace inferry {
namespace {

// By code, from 0. Later codes are mostly StableHLO's and go by their number.
constexpr absl::string_view kOperatorNames =
    "ADD AVERAGE_POOL_2D CONCATENATION CONV_2D DEPTHWISE_CONV_2D DEPTH_TO_SPACE DEQUANTIZE "
    "EMBEDDING_LOOKUP FLOOR FULLY_CONNECTED HASHTABLE_LOOKUP L2_NORMALIZATION L2_POOL_2D "
    "LOCAL_RESPONSE_NORMALIZATION LOGISTIC LSH_PROJECTION LSTM MAX_POOL_2D MUL RELU RELU_N1_TO_1 "
    "RELU6 RESHAPE RESIZE_BILINEAR RNN SOFTMAX SPACE_TO_DEPTH SVDF TANH CONCAT_EMBEDDINGS "
    "SKIP_GRAM CALL CUSTOM EMBEDDING_LOOKUP_SPARSE PAD UNIDIRECTIONAL_SEQUENCE_RNN GATHER "
    "BATCH_TO_SPACE_ND SPACE_TO_BATCH_ND TRANSPOSE MEAN SUB DIV SQUEEZE "
    "UNIDIRECTIONAL_SEQUENCE_LSTM STRIDED_SLICE BIDIRECTIONAL_SEQUENCE_RNN EXP TOPK_V2 SPLIT "
    "LOG_SOFTMAX DELEGATE BIDIRECTIONAL_SEQUENCE_LSTM CAST PRELU MAXIMUM ARG_MAX MINIMUM LESS NEG "
    "PADV2 GREATER GREATER_EQUAL LESS_EQUAL SELECT SLICE SIN TRANSPOSE_CONV SPARSE_TO_DENSE TILE "
    "EXPAND_DIMS EQUAL NOT_EQUAL LOG SUM SQRT RSQRT SHAPE POW ARG_MIN FAKE_QUANT REDUCE_PROD "
    "REDUCE_MAX PACK LOGICAL_OR ONE_HOT LOGICAL_AND LOGICAL_NOT UNPACK REDUCE_MIN FLOOR_DIV "
    "REDUCE_ANY SQUARE ZEROS_LIKE FILL FLOOR_MOD RANGE RESIZE_NEAREST_NEIGHBOR LEAKY_RELU "
    "SQUARED_DIFFERENCE MIRROR_PAD ABS SPLIT_V UNIQUE CEIL REVERSE_V2 ADD_N GATHER_ND COS WHERE "
    "RANK ELU REVERSE_SEQUENCE MATRIX_DIAG QUANTIZE MATRIX_SET_DIAG ROUND HARD_SWISH IF WHILE "
    "NON_MAX_SUPPRESSION_V4 NON_MAX_SUPPRESSION_V5 SCATTER_ND SELECT_V2 DENSIFY SEGMENT_SUM "
    "BATCH_MATMUL PLACEHOLDER_FOR_GREATER_OP_CODES CUMSUM CALL_ONCE BROADCAST_TO RFFT2D CONV_3D "
    "IMAG REAL COMPLEX_ABS HASHTABLE HASHTABLE_FIND HASHTABLE_IMPORT HASHTABLE_SIZE REDUCE_ALL "
    "CONV_3D_TRANSPOSE VAR_HANDLE READ_VARIABLE ASSIGN_VARIABLE BROADCAST_ARGS "
    "RANDOM_STANDARD_NORMAL BUCKETIZE RANDOM_UNIFORM MULTINOMIAL GELU DYNAMIC_UPDATE_SLICE "
    "RELU_0_TO_1 UNSORTED_SEGMENT_PROD UNSORTED_SEGMENT_MAX UNSORTED_SEGMENT_SUM ATAN2 "
    "UNSORTED_SEGMENT_MIN SIGN BITCAST BITWISE_XOR RIGHT_SHIFT";

struct FileType {
  std::optional<DType> dtype;
  const char* other_name = nullptr;
};

// By code, from 0.
constexpr FileType kElementTypes[] = {
    {DType::kFloat32}, {DType::kFloat16},  {DType::kInt32},  {DType::kUint8},     {DType::kInt64},
    {{}, "STRING"},    {DType::kBool},     {DType::kInt16},  {DType::kComplex64}, {DType::kInt8},
    {DType::kFloat64}, {{}, "COMPLEX128"}, {DType::kUint64}, {{}, "RESOURCE"},    {{}, "VARIANT"},
    {DType::kUint32},  {DType::kUint16},   {DType::kInt8},   {{}, "BF16"},
};

bool IsListed(int element_type) {
  return element_type >= 0 && element_type < std::ssize(kElementTypes);
}

}  // namespace

std::string TfliteOperatorName(int code) {
  static const auto& names =
      *new std::vector<absl::string_view>(absl::StrSplit(kOperatorNames, ' '));
  if (code >= 0 && code < std::ssize(names)) return std::string(names[code]);
  return absl::StrCat("builtin operator ", code);
}

std::optional<DType> TfliteDType(int element_type) {
  return IsListed(element_type) ? kElementTypes[element_type].dtype : std::nullopt;
}

std::string TfliteTypeName(int element_type) {
  if (!IsListed(element_type)) return absl::StrCat("type ", element_type);
  const FileType& type = kElementTypes[element_type];
  return type.dtype ? std::string(NameOf(*type.dtype)) : type.other_name;
}

}  // namespace inferry
