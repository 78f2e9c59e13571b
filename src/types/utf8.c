/*-------------------------------------------------------------------------
 *
 * utf8.c
 *	  Checking and counting UTF-8, sixteen bytes at a time.
 *
 * pg_verify_mbstr() and pg_mbstrlen() take one step for each byte that is not
 * ASCII, which is over half of the time to scan such text.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "private.h"

/* SSE2 compares only signed bytes in one step, so each is loaded with its top bit flipped. */
typedef int8 Bytes __attribute__((vector_size(16)));

#define BYTE(value) ((int8) ((value) - 0x80))

/* The farthest that a character's first byte is from its last */
#define LOOK_BEHIND 3

static inline Bytes
load(const char *from)
{
	Bytes		bytes;

	memcpy(&bytes, from, sizeof(bytes));
	return bytes ^ BYTE(0);
}

static inline int64
sum(Bytes bytes)
{
	int64		total = 0;

	for (size_t i = 0; i < sizeof(bytes); i++)
		total += (uint8) bytes[i];
	return total;
}

/*
 * Return the number of characters, or -1 unless the text is valid and free of
 * NULs.  The 3 bytes before it and the 32 after it are overwritten.
 */
int64
count_utf8_characters(char *text, Size length)
{
	const Size	block_size = PG_INT8_MAX * sizeof(Bytes);
	int64		characters = length;
	Bytes		faults = {};

	memset(text - LOOK_BEHIND, ' ', LOOK_BEHIND);
	memset(text + length, ' ', 2 * sizeof(Bytes));

	/* Looking one byte past the end finds a character that is cut short. */
	for (Size block = 0; block <= length; block += block_size)
	{
		Size		last = Min(length, block + block_size - 1);
		Bytes		continuations = {};

		for (const char *at = text + block; at <= text + last; at += sizeof(Bytes))
		{
			Bytes		byte = load(at);
			Bytes		before = load(at - 1);
			Bytes		continues = (byte ^ BYTE(0)) < (int8) 0xC0;
			Bytes		must_continue = (before > BYTE(0xBF)) | (load(at - 2) > BYTE(0xDF)) | (load(at - 3) > BYTE(0xEF));

			/*
			 * Overlong forms, surrogates, and code points past U+10FFFF.  After E0
			 * or F0 the low values are banned, and after ED or F4 the high ones.
			 */
			Bytes		banned = (byte == BYTE(0)) | ((byte | 1) == BYTE(0xC1)) | (byte > BYTE(0xF4)) |
				(before == (BYTE(0xE0) | ((byte > BYTE(0x9F)) & 0x0D))) |
				(before == (BYTE(0xF0) | ((byte > BYTE(0x8F)) & 0x04)));

			faults |= (continues ^ must_continue) | banned;
			continuations -= continues; /* true is -1 */
		}
		characters -= sum(continuations);
	}
	return sum(faults) == 0 ? characters : -1;
}
