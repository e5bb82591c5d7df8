#!/bin/bash
# A program as it would be written for Windows, in C++.
# shellcheck source=tests/lib.sh
. "$(dirname "$0")/../lib.sh"
need g++

cat >program.cpp <<'END'
#include <ndsupport.h>
#include <process.h>
#include <tchar.h>
#include <functional>
#include <vector>

int __cdecl _tmain(int argc, __in TCHAR *argv[])
{
    sockaddr_in anywhere = {AF_INET}, local;
    SIZE_T bytes = sizeof local;
    IND2Adapter *v2;
    INDAdapter *v1;
    ND2_ADAPTER_INFO info;
    ND_ADAPTER_INFO old_info;
    ULONG info_bytes = sizeof info;
    SIZE_T old_bytes = sizeof old_info;

    if (FAILED(NdStartup()) || FAILED(NdResolveAddress((sockaddr *)&anywhere, bytes, (sockaddr *)&local, &bytes)) ||
        FAILED(NdOpenAdapter(IID_IND2Adapter, (sockaddr *)&local, bytes, (void **)&v2)) ||
        FAILED(NdOpenV1Adapter((sockaddr *)&local, bytes, &v1)) || FAILED(v2->Query(&info, &info_bytes)) ||
        FAILED(v1->Query(1, &old_info, &old_bytes)))
        return 1;
    wprintf(L"%s %S %lu%% ", argv[1], "narrow", min(info.MaxCallerData, 300u));
    printf("%S %I64d %5Id\n", argv[1], -5000000000LL, old_info.MaxCalleeData);
    return v1->Release() + v2->Release() + NdCleanup() + (IID_INDAdapter == IID_IND2Adapter) + argc - 2;
}
END
run g++ -Wall -Werror -I"$SOURCE/drivers/nd/include" program.cpp -L"$BUILD/lib" -Wl,-rpath,"$BUILD/lib" -lndsupport -lndwin32
run fauxband run --nic myri10g -- ./a.out wíde
expect_equal "$(cat out)" 'wíde narrow 256% wíde -5000000000   256'

# Our macros bear the names of some of libstdc++'s functions and variables, and it may well be included after them.
for header in "$SOURCE"/drivers/nd/include/*.h; do
    echo "#include \"$header\""
done >headers.c
run cc -std=c89 -Wall -Werror -fsyntax-only headers.c
for standard in '' -std=c++98; do
    run g++ $standard -Wall -Werror -fsyntax-only -x c++ <(cat headers.c; echo '#include <bits/stdc++.h>')
done
