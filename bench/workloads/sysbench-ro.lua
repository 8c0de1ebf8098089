-- title: sysbench's oltp_read_only
-- protocol: prepared
-- milliseconds: 0.6
require("oltp_read_only")
