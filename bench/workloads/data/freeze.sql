-- Gather statistics, and leave no hint bit for a reader to set: readers share the tables' files.
DO $$ DECLARE one regclass; BEGIN
  FOR one IN SELECT oid FROM pg_class WHERE oid >= 16384 AND relkind IN ('r', 'm', 'p') LOOP
    BEGIN
      EXECUTE 'ANALYZE ' || one;
    EXCEPTION WHEN object_not_in_prerequisite_state THEN  -- a partition is a disarmed foreign table
    END;
    COMMIT;
  END LOOP;
END $$;
VACUUM (FREEZE, INDEX_CLEANUP ON);
-- A setup may leave a last step.
SELECT 'CALL bufbench_after_vacuum()' WHERE to_regproc('bufbench_after_vacuum') IS NOT NULL \gexec
