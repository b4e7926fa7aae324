package ratelimit

// Remembered counts the keys and users that l holds any state for.
func (l *Limiter) Remembered() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	n := len(l.keys) + len(l.holders)
	for _, m := range l.models {
		n += len(m.queue.flows)
	}
	return n
}
