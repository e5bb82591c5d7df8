/* Under libFuzzer: puts the target's examples into the corpus, which is the first folder that is named. */
#include "tests/fuzz/harness/fuzz.h"

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
    char **corpus = *argv + 1;

    while (*corpus && !g_file_test(*corpus, G_FILE_TEST_IS_DIR))
        corpus++;
    for (unsigned i = 0; *corpus && i < all_examples()->len; i++) {
        const GByteArray *example = all_examples()->pdata[i];
        g_autofree char *path = g_strdup_printf("%s/example-%u", *corpus, i);

        g_file_set_contents_full(path, (const char *)example->data, example->len, G_FILE_SET_CONTENTS_NONE,
                                 0666, nullptr);
    }
    return 0;
}
