std = 'lua51'
max_line_length = 100
read_globals = {
  -- From Redis.
  'redis', 'cmsgpack', 'struct', 'KEYS', 'ARGV',
  -- From the files that script.rs puts before a script.
  'read_clock', 'check_format', 'first_delivery',
  'mul_div', 'window_end', 'advance_window', 'adjust', 'load_pages', 'load_logs', 'open_log',
  'sweep',
}
