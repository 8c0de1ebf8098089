-- title: sysbench's oltp_read_write
-- writes: yes
-- protocol: prepared
-- milliseconds: 1
require("oltp_read_write")
