/*
 * COM's interfaces. With GCC and Clang, a C structure that starts with a pointer to a table of functions has
 * the layout of a C++ class of pure virtual methods. These objects have no type information and no
 * destructor.
 */
#pragma once

#include "windows.h"

typedef struct _GUID {
    uint32_t Data1;
    uint16_t Data2;
    uint16_t Data3;
    uint8_t Data4[8];
} GUID, IID, CLSID;

#define DEFINE_GUID(name, first, second, third, ...)                                                         \
    static const GUID name __attribute__((unused)) = {first, second, third, {__VA_ARGS__}}

/* clang-format off */
#ifdef __cplusplus

typedef const GUID &REFGUID, &REFIID, &REFCLSID;

extern "C++" {
inline bool IsEqualGUID(REFGUID a, REFGUID b) { return !memcmp(&a, &b, sizeof a); }
inline bool operator==(REFGUID a, REFGUID b) { return IsEqualGUID(a, b); }
inline bool operator!=(REFGUID a, REFGUID b) { return !IsEqualGUID(a, b); }
}

#define DECLARE_INTERFACE(name) struct name
#define DECLARE_INTERFACE_(name, base) struct name : public base
#define STDMETHOD_(type, method) virtual type method
#define THIS void
#define THIS_
#define PURE = 0

#else

typedef const GUID *REFGUID, *REFIID, *REFCLSID;

static __inline__ BOOL IsEqualGUID(REFGUID a, REFGUID b) { return !memcmp(a, b, sizeof *a); }

#define DECLARE_INTERFACE(name) \
    typedef struct name##Vtbl name##Vtbl; \
    typedef struct name { const name##Vtbl *lpVtbl; } name; \
    struct name##Vtbl
#define DECLARE_INTERFACE_(name, base) DECLARE_INTERFACE(name)
#define STDMETHOD_(type, method) type (*method)
#define THIS INTERFACE *This
#define THIS_ THIS,
#define PURE

#endif

#define IsEqualIID IsEqualGUID
#define InlineIsEqualGUID IsEqualGUID
#define STDMETHODCALLTYPE
#define STDMETHOD(method) STDMETHOD_(HRESULT, method)
#define IFACEMETHOD STDMETHOD
#define IFACEMETHOD_ STDMETHOD_

#define IUNKNOWN_METHODS \
    STDMETHOD(QueryInterface)(THIS_ REFIID iid, void **object) PURE; \
    STDMETHOD_(ULONG, AddRef)(THIS) PURE; \
    STDMETHOD_(ULONG, Release)(THIS) PURE

DEFINE_GUID(IID_IUnknown, 0, 0, 0, 0xc0, 0, 0, 0, 0, 0, 0, 0x46);
#undef INTERFACE
#define INTERFACE IUnknown
DECLARE_INTERFACE(IUnknown)
{
    IUNKNOWN_METHODS;
};

DEFINE_GUID(IID_IClassFactory, 1, 0, 0, 0xc0, 0, 0, 0, 0, 0, 0, 0x46);
#undef INTERFACE
#define INTERFACE IClassFactory
DECLARE_INTERFACE_(IClassFactory, IUnknown)
{
    IUNKNOWN_METHODS;
    STDMETHOD(CreateInstance)(THIS_ IUnknown *outer, REFIID iid, void **object) PURE;
    STDMETHOD(LockServer)(THIS_ BOOL lock) PURE;
};
/* clang-format on */
