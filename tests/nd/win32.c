/* The Win32 calls. */
#include "tests/nd/pair.h"

static void events_reset_as_they_were_made_to(void **state)
{
    HANDLE events[] = {CreateEvent(nullptr, FALSE, FALSE, nullptr),
                       CreateEvent(nullptr, TRUE, TRUE, nullptr)};

    assert_int_equal(WaitForMultipleObjects(2, events, FALSE, 0), WAIT_OBJECT_0 + 1);
    assert_int_equal(WaitForMultipleObjects(2, events, TRUE, 1), WAIT_TIMEOUT);
    assert_true(SetEvent(events[0]));
    assert_int_equal(WaitForMultipleObjects(2, events, TRUE, 0), WAIT_OBJECT_0);
    assert_int_equal(WaitForSingleObject(events[0], 0), WAIT_TIMEOUT);
    assert_true(ResetEvent(events[1]) && CloseHandle(events[0]) && CloseHandle(events[1]));
    assert_false(CloseHandle(events[0]));
    assert_int_equal(GetLastError(), ERROR_INVALID_HANDLE);
    assert_int_equal(WaitForSingleObject(events[1], INFINITE), WAIT_FAILED);
}

static DWORD post_packet(void *port)
{
    return PostQueuedCompletionStatus(port, 3, 4, nullptr);
}

static void a_thread_posts_to_a_port(void **state)
{
    HANDLE port = CreateIoCompletionPort(INVALID_HANDLE_VALUE, nullptr, 0, 0);
    HANDLE thread = CreateThread(nullptr, 0, post_packet, port, 0, nullptr);
    OVERLAPPED *overlapped;
    ULONG_PTR key;
    DWORD bytes;

    assert_true(GetQueuedCompletionStatus(port, &bytes, &key, &overlapped, INFINITE) && bytes == 3 &&
                key == 4);
    assert_int_equal(WaitForSingleObject(thread, INFINITE), WAIT_OBJECT_0);
    assert_false(GetQueuedCompletionStatus(port, &bytes, &key, &overlapped, 1));
    assert_int_equal(GetLastError(), WAIT_TIMEOUT);
    assert_true(CloseHandle(thread) && CloseHandle(port));
}

static void addresses_are_parsed_strictly(void **state)
{
    static const wchar_t *const bad[] = {
        L"", L"node0", L"127.0.0", L"127.0.0.2:65536", L"127.0.0.2:8x", L"127.0.0.2:-1"};
    struct sockaddr_in address;
    INT bytes = sizeof address;

    assert_int_equal(
        WSAStringToAddress(L"127.0.0.2:65535", AF_INET, nullptr, (struct sockaddr *)&address, &bytes), 0);
    assert_true(address.sin_addr.s_addr == htonl(0x7f000002) && address.sin_port == 65535);
    for (size_t i = 0; i < ARRAYSIZE(bad); i++)
        assert_int_equal(WSAStringToAddress(bad[i], AF_INET, nullptr, (struct sockaddr *)&address, &bytes),
                         SOCKET_ERROR);
}

int run_win32_cases(void)
{
    const struct CMUnitTest cases[] = {
        cmocka_unit_test(events_reset_as_they_were_made_to),
        cmocka_unit_test(a_thread_posts_to_a_port),
        cmocka_unit_test(addresses_are_parsed_strictly),
    };

    return cmocka_run_group_tests_name("win32", cases, nullptr, nullptr);
}
