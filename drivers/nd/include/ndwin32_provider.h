/* What the kernel does for a provider on Windows: files, and the completion of overlapped requests. */
#pragma once

#include "unknwn.h"

/* A file that CreateIoCompletionPort() and CloseHandle() accept, or NULL. */
WINBASEAPI HANDLE NdWin32CreateFile(void);
WINBASEAPI BOOL NdWin32IsFile(HANDLE handle);

/* Marks the request as pending, and resets its event. */
WINBASEAPI void NdWin32BeginRequest(OVERLAPPED *overlapped);

/* Stores the status, sets the event, and queues a packet if the file has a completion port. */
WINBASEAPI void NdWin32CompleteRequest(HANDLE file, OVERLAPPED *overlapped, HRESULT status);

/* A provider library exports these. Version 2 is IID_IND2Provider; version 1 comes from IID_IClassFactory. */
WINBASEAPI HRESULT DllGetClassObject(REFCLSID class_id, REFIID iid, void **object);
WINBASEAPI HRESULT DllCanUnloadNow(void);
