/* Winsock's addresses, over the system's own. */
#pragma once

#include "windows.h"

#include <arpa/inet.h>
#include <netdb.h>
#include <netinet/in.h>
#include <sys/socket.h>

#define SOCKET_ERROR (-1)
#define WSAEFAULT 10014
#define WSAEINVAL 10022

typedef struct sockaddr SOCKADDR, *LPSOCKADDR;
typedef struct sockaddr_in SOCKADDR_IN;
typedef struct sockaddr_in6 SOCKADDR_IN6;
typedef struct sockaddr_storage SOCKADDR_STORAGE;

typedef struct _SOCKET_ADDRESS {
    struct sockaddr *lpSockaddr;
    INT iSockaddrLength;
} SOCKET_ADDRESS;

typedef struct _SOCKET_ADDRESS_LIST {
    INT iAddressCount;
    SOCKET_ADDRESS Address[1]; /* As many as the count says. */
} SOCKET_ADDRESS_LIST;

typedef struct WSAData {
    WORD wVersion;
    WORD wHighVersion;
} WSADATA;

WINBASEAPI int WSAStartup(WORD version, WSADATA *data);
WINBASEAPI int WSACleanup(void);
#define WSAGetLastError() ((int)GetLastError())

/* Reads "address" or "address:port". IPv4 only. */
WINBASEAPI INT WSAStringToAddressA(const char *text, INT family, void *protocol, struct sockaddr *address,
                                   INT *bytes);
WINBASEAPI INT WSAStringToAddressW(const wchar_t *text, INT family, void *protocol, struct sockaddr *address,
                                   INT *bytes);
#define WSAStringToAddress WSAStringToAddressW
