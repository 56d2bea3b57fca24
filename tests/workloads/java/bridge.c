/* The native methods of Bridge.java. */
#include <jni.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#define LEAK_SIZE (64 << 20)

static void *volatile kept;

JNIEXPORT void Java_com_shop_Bridge_outer(JNIEnv *env, jclass class)
{
	(*env)->CallStaticVoidMethod(env, class,
				     (*env)->GetStaticMethodID(env, class, "callback", "()V"));
}

JNIEXPORT void Java_com_shop_Bridge_inner(JNIEnv *env, jclass class, jint order)
{
	for (volatile int i = 0; i < 10000; i++)
		;
	if (order == 'm') {
		kept = mmap(NULL, LEAK_SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS,
			    -1, 0);
		madvise(kept, LEAK_SIZE, MADV_NOHUGEPAGE);
		memset(kept, 1, LEAK_SIZE);
	}
	for (int i = 0; order == 'h' && i < LEAK_SIZE / 16384; i++)
		kept = malloc(16384);
	if (order == 'c')
		*(volatile int *)24 = 1;
}
