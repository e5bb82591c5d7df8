/* Microsoft's source annotations, which mean nothing here. */
#pragma once

/* libstdc++ has variables named __in and __out, and functions named min and max, so it must come first. */
#ifdef __cplusplus
extern "C++" {
#include <algorithm>
#include <bitset>
#include <cmath>
#include <complex>
#include <deque>
#include <fstream>
#include <functional>
#include <iomanip>
#include <iostream>
#include <limits>
#include <list>
#include <locale>
#include <map>
#include <memory>
#include <numeric>
#include <queue>
#include <set>
#include <sstream>
#include <string>
#include <utility>
#include <valarray>
#include <vector>
#if __cplusplus >= 201103L
#include <array>
#include <atomic>
#include <chrono>
#include <codecvt>
#include <condition_variable>
#include <mutex>
#include <random>
#include <regex>
#include <thread>
#include <tuple>
#include <unordered_map>
#include <unordered_set>
#endif
#if __cplusplus >= 202002L
#include <barrier>
#include <latch>
#include <ranges>
#include <semaphore>
#endif
#if __cplusplus >= 202302L && __has_include(<print>)
#include <print>
#endif
#if __cplusplus > 202302L && __has_include(<inplace_vector>)
#include <inplace_vector>
#endif
}
#endif

#define _In_
#define _In_opt_
#define _In_z_
#define _In_opt_z_
#define _Out_
#define _Out_opt_
#define _Inout_
#define _Inout_opt_
#define _Outptr_
#define _Outptr_opt_
#define _COM_Outptr_
#define _Deref_out_
#define _Deref_out_opt_
#define _Reserved_
#define _Check_return_
#define _Must_inspect_result_
#define _Ret_maybenull_
#define _Printf_format_string_
#define _Use_decl_annotations_
#define _Analysis_noreturn_
#define __in
#define __in_opt
#define __out
#define __out_opt
#define __inout
#define __inout_opt
#define __deref_out
#define __deref_out_opt
#define __callback
#define __checkReturn
#define __fallthrough

#define _In_bytecount_(...)
#define _In_opt_bytecount_(...)
#define _In_count_(...)
#define _In_opt_count_(...)
#define _In_reads_(...)
#define _In_reads_opt_(...)
#define _In_reads_bytes_(...)
#define _In_reads_bytes_opt_(...)
#define _In_range_(...)
#define _Out_cap_(...)
#define _Out_bytecap_(...)
#define _Out_opt_bytecap_(...)
#define _Out_bytecap_post_bytecount_(...)
#define _Out_opt_bytecap_post_bytecount_(...)
#define _Out_writes_(...)
#define _Out_writes_opt_(...)
#define _Out_writes_to_(...)
#define _Out_writes_bytes_(...)
#define _Out_writes_bytes_opt_(...)
#define _Out_writes_bytes_to_(...)
#define _Out_writes_bytes_to_opt_(...)
#define _Inout_updates_(...)
#define _Inout_updates_bytes_(...)
#define _Success_(...)
#define _When_(...)
#define _Analysis_assume_(...)
#define __in_bcount(...)
#define __in_bcount_opt(...)
#define __in_ecount(...)
#define __in_ecount_opt(...)
#define __out_bcount(...)
#define __out_bcount_opt(...)
#define __out_bcount_part(...)
#define __out_bcount_part_opt(...)
#define __out_ecount(...)
#define __out_ecount_opt(...)
#define __out_ecount_part(...)
#define __inout_bcount(...)
#define __inout_bcount_opt(...)
#define __inout_bcount_part_opt(...)
#define __inout_ecount(...)
#define __analysis_assume(...)
