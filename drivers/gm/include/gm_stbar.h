/* Memory barriers, for clients that share memory among their processes. */
#ifndef _gm_stbar_h_
#define _gm_stbar_h_

#define GM_STBAR() __atomic_thread_fence(__ATOMIC_SEQ_CST)
#define GM_READBAR() __atomic_thread_fence(__ATOMIC_ACQUIRE)
#define GM_WRITEBAR() __atomic_thread_fence(__ATOMIC_RELEASE)

#endif
