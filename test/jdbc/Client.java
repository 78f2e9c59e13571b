import java.io.IOException;
import java.io.StringReader;
import java.math.BigDecimal;
import java.sql.BatchUpdateException;
import java.sql.Connection;
import java.sql.DatabaseMetaData;
import java.sql.DriverManager;
import java.sql.PreparedStatement;
import java.sql.ResultSet;
import java.sql.ResultSetMetaData;
import java.sql.SQLException;
import java.sql.Savepoint;
import java.sql.Statement;
import java.sql.Timestamp;
import java.sql.Types;
import java.time.LocalDate;
import java.time.OffsetDateTime;
import java.util.Arrays;
import java.util.StringJoiner;
import java.util.TreeSet;
import org.postgresql.PGConnection;

/** Client URL SCENE: plays a scene of test_jdbc.py with autocommit off, and prints what it sees. */
public final class Client {
    private final Connection connection;

    private Client(Connection connection) {
        this.connection = connection;
    }

    public static void main(String[] arguments) throws ReflectiveOperationException, SQLException {
        try (Connection connection = DriverManager.getConnection(arguments[0])) {
            connection.setAutoCommit(false);
            Client.class.getDeclaredMethod(arguments[1]).invoke(new Client(connection));
            connection.commit();
        }
    }

    /** Writes to a table while a portal on it is suspended. */
    void fetching() throws SQLException {
        Statement reader = connection.createStatement();
        PreparedStatement lookup = connection.prepareStatement("SELECT v FROM t WHERE id = ?");
        reader.setFetchSize(100);

        ResultSet rows = reader.executeQuery("SELECT id, v FROM t");
        TreeSet<Integer> ids = new TreeSet<>();
        int count = 0;
        long sum = 0;
        while (rows.next()) {
            ids.add(rows.getInt(1));
            sum += rows.getInt(2);
            if (++count % 1500 == 0) {
                print(execute("UPDATE t SET v = v + 1 WHERE id % 7 = 0"));
                lookup.setInt(1, 7);
                show(lookup.executeQuery());
            }
        }
        print(count, ids.size(), sum);
        connection.commit();

        // One result is given up, and the next cut short by the driver.
        print(reader.executeQuery("SELECT * FROM t").next());
        reader.setMaxRows(3);
        show(reader.executeQuery("SELECT id % 10, sum(v) FROM t GROUP BY 1 ORDER BY 1"));
    }

    /** Shows how far a scan has come after its first fetch. */
    void streaming() throws SQLException {
        connection.setReadOnly(true);
        connection.setTransactionIsolation(Connection.TRANSACTION_REPEATABLE_READ);
        Statement reader = connection.createStatement();
        reader.setFetchSize(100);
        reader.executeQuery("SELECT * FROM t").next();
        show("SELECT ranges_total, rows FROM tidb_fdw_progress WHERE pid = pg_backend_pid()");
    }

    /** The driver names a statement at its 5th run, and PostgreSQL may keep a plan 5 runs later. */
    void preparing() throws SQLException {
        PreparedStatement insert =
            connection.prepareStatement("INSERT INTO typed VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)");
        PreparedStatement select = connection.prepareStatement(
            "SELECT * FROM typed WHERE id = ANY (?) AND name <> ? AND price >= ? AND ratio < ?"
            + " AND day <= ? AND seen <= ? AND stamp <= ? ORDER BY id LIMIT ?");
        for (int n = 1; n <= 14; n++) {
            BigDecimal price = BigDecimal.valueOf(n * 1005L, 3);
            LocalDate day = LocalDate.of(2024, 3, 20).plusDays(n);
            Timestamp seen = Timestamp.valueOf(day.atTime(12, 30, 0, n * 1000));
            OffsetDateTime stamp = OffsetDateTime.parse("2024-03-31T00:30+05:45").plusHours(n);
            bind(insert, (long) n, "Zo\u00eb's \\ " + n, price, n / 7.0, day, seen, stamp,
                 n % 3 == 0 ? null : new byte[] {0, (byte) -n});
            insert.setObject(9, "{\"n\": [" + n + ", null]}", Types.OTHER);
            print(insert.executeUpdate());

            bind(select, new long[] {1, n - 1, n}, "zo\u00eb's \\ 1", BigDecimal.valueOf(n - 2),
                 1.9f, day, seen, stamp, 2);
            show(select.executeQuery());
            if (n % 4 == 0) {
                connection.commit();
            }
        }
        show("SELECT count(*) FROM pg_prepared_statements WHERE statement LIKE '% typed %'");
    }

    void batching() throws SQLException, IOException {
        print(batch("INSERT INTO t VALUES (?, ?)", 10001, 10300));
        print(batch("UPDATE t SET v = -v WHERE id IN (?, ?)", 1, 20));
        print(batch("DELETE FROM t WHERE id = ? AND v <> ?", 10290, 10310));
        print(connection.unwrap(PGConnection.class).getCopyAPI()
              .copyIn("COPY t FROM STDIN (FORMAT csv)", new StringReader("-1,\n-2,5\n")));
        connection.commit();

        execute("DELETE FROM t WHERE id = 2");
        Savepoint savepoint = connection.setSavepoint();
        print(batch("INSERT INTO t VALUES (?, ?)", 9990, 10001));
        connection.rollback(savepoint);
        connection.commit();

        execute("DELETE FROM t");
        connection.rollback();

        // With autocommit, a short batch is still one transaction.
        connection.setAutoCommit(true);
        print(batch("INSERT INTO t VALUES (?, ?)", 9990, 10001));
        connection.setAutoCommit(false);
    }

    void generating() throws SQLException {
        PreparedStatement insert =
            connection.prepareStatement("INSERT INTO t (v) VALUES (?)", new String[] {"id", "v"});
        for (int n = 1; n <= 3; n++) {
            insert.setInt(1, n);
            insert.addBatch();
        }
        insert.executeBatch();
        show(insert.getGeneratedKeys());
    }

    void describing() throws SQLException {
        DatabaseMetaData catalog = connection.getMetaData();
        String schema = connection.getSchema();
        show(catalog.getTables(null, schema, "typed", new String[] {"TABLE", "FOREIGN TABLE"}),
             "TABLE_NAME", "REMARKS");
        show(catalog.getColumns(null, schema, "typed", "%"), "COLUMN_NAME", "TYPE_NAME",
             "COLUMN_SIZE", "DECIMAL_DIGITS", "IS_NULLABLE", "COLUMN_DEF", "REMARKS");

        PreparedStatement unrun = connection.prepareStatement(
            "SELECT name, price, sum(id), avg(ratio) FROM typed WHERE day > ? GROUP BY 1, 2");
        print(unrun.getParameterMetaData().getParameterTypeName(1));
        ResultSetMetaData result = unrun.getMetaData();
        for (int i = 1; i <= result.getColumnCount(); i++) {
            print(result.getColumnLabel(i), result.getColumnTypeName(i), result.getPrecision(i),
                  result.getScale(i), result.getTableName(i), result.isNullable(i));
        }
    }

    void syncing() throws SQLException {
        connection.setAutoCommit(true);
        PreparedStatement call = connection.prepareCall("CALL tidb_fdw_sync(?, ?, range_rows => ?)");
        bind(call, "t", "copy", 1000);
        call.execute();
        connection.setAutoCommit(false);
        show("SELECT state, inserted FROM tidb_fdw_jobs");
    }

    /** For the benchmark: reads a relation, and prints a hash of its rows and the seconds taken. */
    void timed() throws SQLException {
        ResultSet name = connection.createStatement().executeQuery("SHOW bench.relation");
        name.next();
        long started = System.nanoTime();
        ResultSet rows = connection.createStatement().executeQuery("TABLE " + name.getString(1));
        int columns = rows.getMetaData().getColumnCount();
        long hash = 0;
        while (rows.next()) {
            for (int i = 1; i <= columns; i++) {
                hash += rows.getString(i).hashCode();
            }
        }
        print(hash);
        print((System.nanoTime() - started) / 1e9);
    }

    /** Runs a statement with (n, n * 10) for each n, and gives its row counts or its SQLSTATE. */
    private String batch(String sql, int first, int last) throws SQLException {
        try (PreparedStatement statement = connection.prepareStatement(sql)) {
            for (int n = first; n <= last; n++) {
                bind(statement, n, n * 10);
                statement.addBatch();
            }
            return Arrays.toString(statement.executeBatch());
        } catch (BatchUpdateException error) {
            return error.getSQLState();
        }
    }

    private int execute(String sql) throws SQLException {
        return connection.createStatement().executeUpdate(sql);
    }

    private static void bind(PreparedStatement statement, Object... values) throws SQLException {
        for (int i = 0; i < values.length; i++) {
            statement.setObject(i + 1, values[i]);
        }
    }

    private void show(String sql) throws SQLException {
        show(connection.createStatement().executeQuery(sql));
    }

    /** Prints the columns named, or all. */
    private static void show(ResultSet rows, String... names) throws SQLException {
        Object[] row = new Object[names.length > 0 ? names.length : rows.getMetaData().getColumnCount()];
        while (rows.next()) {
            for (int i = 0; i < row.length; i++) {
                row[i] = rows.getObject(names.length > 0 ? rows.findColumn(names[i]) : i + 1);
            }
            print(row);
        }
    }

    private static void print(Object... values) {
        StringJoiner line = new StringJoiner("|");
        for (Object value : values) {
            line.add(value instanceof byte[] ? Arrays.toString((byte[]) value) : String.valueOf(value));
        }
        System.out.println(line);
    }
}
