/* Finding Network Direct providers and their adapters. Link with -lndsupport. */
#pragma once

#include "ndspi.h"

#define ND_HELPER_API
#define ND_QUERY_EXCLUDE_EMULATOR_ADDRESSES 0x1
#define ND_QUERY_EXCLUDE_NDv1_ADDRESSES 0x2
#define ND_QUERY_EXCLUDE_NDv2_ADDRESSES 0x4

/* They nest. The other calls give ND_DEVICE_NOT_READY outside them. */
WINBASEAPI HRESULT NdStartup(void);
WINBASEAPI HRESULT NdCleanup(void);

/* Lets go of the providers, so that the next call reads the catalogue again. Open adapters keep working. */
WINBASEAPI void NdFlushProviders(void);

WINBASEAPI HRESULT NdQueryAddressList(DWORD flags, SOCKET_ADDRESS_LIST *list, SIZE_T *bytes);

/* The local address from which to reach `remote`. */
WINBASEAPI HRESULT NdResolveAddress(const struct sockaddr *remote, SIZE_T remote_bytes,
                                    struct sockaddr *local, SIZE_T *local_bytes);

/* Whether a provider has this local address. */
WINBASEAPI HRESULT NdCheckAddress(const struct sockaddr *address, SIZE_T bytes);

/* `iid` is IID_IND2Adapter or IID_INDAdapter. */
WINBASEAPI HRESULT NdOpenAdapter(REFIID iid, const struct sockaddr *address, SIZE_T bytes, void **adapter);
WINBASEAPI HRESULT NdOpenV1Adapter(const struct sockaddr *address, SIZE_T bytes, INDAdapter **adapter);
