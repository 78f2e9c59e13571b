/*-------------------------------------------------------------------------
 *
 * ready.c
 *	  Telling which streams can be read without waiting, and waiting for any.
 *
 * The only buffers are the kernel's, so a slow reader slows the server.  A stream that
 * seems ready may still have to wait for the end of a packet, but one that seems not to
 * be always has more to come through its socket.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <poll.h>

#include "miscadmin.h"
#include "private.h"

#include <ma_pvio.h>

#define PACKET_HEADER_BYTES 4

static_assert(DIRECT_READ_BYTES <= PVIO_READ_AHEAD_CACHE_MIN_SIZE, "libmariadb reads ahead in another way");

static inline size_t
bytes_read_ahead(const RemoteConn *conn)
{
	const MARIADB_PVIO *pvio = conn->mysql->net.pvio;

	return pvio->cache ? (size_t) (pvio->cache + pvio->cache_size - pvio->cache_pos) : 0;
}

static inline bool
has_whole_packet(const RemoteConn *conn)
{
	const uint8 *header = conn->mysql->net.pvio->cache_pos;
	size_t		bytes = bytes_read_ahead(conn);

	return bytes >= PACKET_HEADER_BYTES &&
		bytes - PACKET_HEADER_BYTES >= (size_t) (header[0] | header[1] << 8 | header[2] << 16);
}

/*
 * After a long packet, the TLS library may hold the rest of a record where neither the
 * socket nor libmariadb shows it.
 */
static bool
may_have_hidden_bytes(const RemoteConn *conn)
{
	return !conn->is_executing && conn->may_hide_bytes && conn->mysql->net.pvio->ctls &&
		bytes_read_ahead(conn) == 0;
}

/* Has the header, the next row or the end come? */
bool
remote_stream_is_ready(RemoteStream *stream)
{
	RemoteConn *conn = stream->conn;
	struct pollfd polled;

	if (!conn || !conn->mysql || (!conn->is_executing && (!stream->fields || has_whole_packet(conn))))
		return true;
	polled = (struct pollfd) {mysql_get_socket(conn->mysql), POLLIN};
	return poll(&polled, 1, 0) > 0;
}

/* For a stream that is not ready.  Return false if it must be read all the same. */
bool
remote_stream_watch_socket(RemoteStream *stream, WaitEventSet *set, void *user_data)
{
	if (may_have_hidden_bytes(stream->conn))
		return false;
	AddWaitEventToSet(set, WL_SOCKET_READABLE, mysql_get_socket(stream->conn->mysql), NULL, user_data);
	return true;
}

static void
wait_for_any(const pgsocket *sockets, int count)
{
	WaitEventSet *set = make_wait_event_set(count + 2);
	WaitEvent	event;

	PG_TRY();
	{
		AddWaitEventToSet(set, WL_EXIT_ON_PM_DEATH, PGINVALID_SOCKET, NULL, NULL);
		AddWaitEventToSet(set, WL_LATCH_SET, PGINVALID_SOCKET, MyLatch, NULL);
		for (int i = 0; i < count; i++)
			AddWaitEventToSet(set, WL_SOCKET_READABLE, sockets[i], NULL, NULL);
		(void) WaitEventSetWait(set, -1, &event, 1, monitor_wait_event(WAIT_RECEIVE));
	}
	PG_FINALLY();
	{
		FreeWaitEventSet(set);
	}
	PG_END_TRY();
	ResetLatch(MyLatch);
}

/* Return the position of a stream to read next, looking from the first on.  Some may be NULL. */
int
remote_streams_wait(RemoteStream **streams, int count, int first)
{
	for (bool has_waited = false;; has_waited = true)
	{
		pgsocket	sockets[MAX_STREAMS];
		int			nsockets = 0;
		int			doubtful = -1;
		bool		is_flowing = false;

		CHECK_FOR_INTERRUPTS();
		for (int i = 0; i < count; i++)
		{
			int			position = (first + i) % count;
			RemoteStream *stream = streams[position];

			if (!stream)
				continue;
			if (remote_stream_is_ready(stream))
				return position;
			if (doubtful < 0 && may_have_hidden_bytes(stream->conn))
				doubtful = position;
			is_flowing |= conn_is_flowing(stream->conn);
			sockets[nsockets++] = mysql_get_socket(stream->conn->mysql);
		}

		if (doubtful >= 0)
			return doubtful;
		if (is_flowing && !has_waited)
			wait_for_batch(sockets, nsockets);
		else
			wait_for_any(sockets, nsockets);
	}
}

/* Could the stream send a query now, with no more than that many running and none spilled? */
bool
remote_stream_has_room(RemoteStream *stream, int streams)
{
	RemoteTransaction *transaction = stream_route(stream, true).transaction;
	int			running = 0;
	dlist_iter	iter;

	if (transaction)
		return !transaction->conn || !transaction->conn->stream;
	dlist_foreach(iter, &stream->snapshot->session->conns)
	{
		RemoteStream *reader = dlist_container(RemoteConn, node, iter.cur)->stream;

		running += reader && reader->snapshot == stream->snapshot && !reader->is_helper;
	}
	return running < Min(streams, MAX_CONNECTIONS);
}
