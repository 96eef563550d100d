/* Checks $name against its test vectors on $target. `main` returns 0 if all pass. It needs no C library.
 *
 * Define fxplab_print and fxplab_cycles elsewhere in your firmware to see the results and the time of each run.
 * To call the check from a `main` of your own, compile this with -Dmain=${name}_check.
 */
#include "${name}_vectors.h"

__attribute__((weak)) void fxplab_print(const char *text) { (void)text; }
__attribute__((weak)) unsigned long fxplab_cycles(void) { return 0; }

static uint8_t output[${NAME}_OUTPUT_BYTES] ${NAME}_ALIGNED;
static uint8_t arena[${NAME}_ARENA_BYTES] ${NAME}_ALIGNED;

static void print_number(unsigned long number, const char *after) {
    char digits[24];
    char *first = digits + sizeof digits - 1;
    *first = 0;
    do {
        *--first = (char)('0' + number % 10);
        number /= 10;
    } while (number);
    fxplab_print(first);
    fxplab_print(after);
}

#define SAME(got, want) ($same)
#define CHECK(type, TENSOR, expected)                                \
    for (int index = 0; index < TENSOR##_COUNT; index++) {           \
        type got = ((const type *)(output + TENSOR##_OFFSET))[index]; \
        wrong += !SAME(got, (expected)[index]);                      \
    }

int main(void) {
    int failed = 0;
    for (int vector = 0; vector < ${NAME}_VECTORS; vector++) {
        unsigned long wrong = 0, start = fxplab_cycles();
        ${name}_run(${name}_inputs[vector], output, arena);
        unsigned long cycles = fxplab_cycles() - start;
$checks
        fxplab_print("$name: vector ");
        print_number((unsigned long)vector, ": ");
        print_number(wrong, " wrong values, ");
        print_number(cycles, " cycles\n");
        failed |= wrong != 0;
    }
    fxplab_print(failed ? "$name: FAILED\n" : "$name: passed\n");
    return failed;
}
