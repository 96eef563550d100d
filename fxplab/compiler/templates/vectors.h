/* Test vectors for $name: whole input blocks, and the outputs that fxplab's simulator gave for them. */
#include "$name.h"

#define ${NAME}_VECTORS $count

static const uint8_t ${name}_inputs[][${NAME}_INPUT_BYTES] ${NAME}_ALIGNED = {
$inputs
};

$outputs
