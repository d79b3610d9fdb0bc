package main

import (
	"crypto/sha1"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"os"
	"time"
)

// Handler echoes a POST, and answers a GET with two events.
func Handler(w http.ResponseWriter, r *http.Request) {
	control := http.NewResponseController(w)
	if r.Method == http.MethodPost {
		control.EnableFullDuplex()
		buffer := make([]byte, 64<<10)
		for {
			n, err := r.Body.Read(buffer)
			w.Write(buffer[:n])
			if control.Flush() != nil || err != nil {
				return
			}
		}
	}
	w.Header().Set("Content-Type", "text/event-stream")
	fmt.Fprintf(w, "data: %s\n\n", r.Header.Get("X-Forwarded-Proto"))
	control.Flush()
	for r.Context().Err() == nil {
		if _, err := os.Stat(r.Header.Get("Gate")); err == nil {
			break
		}
		time.Sleep(20 * time.Millisecond)
	}
	fmt.Fprint(w, "data: last\n\n")
}

var prefix = os.Getenv("WORD") + os.Getenv("SECRET")

// Socket echoes short WebSocket messages, with prefix in front.
func Socket(w http.ResponseWriter, r *http.Request) {
	conn, stream, err := http.NewResponseController(w).Hijack()
	if err != nil {
		panic(err)
	}
	defer conn.Close()
	accept := sha1.Sum([]byte(r.Header.Get("Sec-WebSocket-Key") + "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"))
	fmt.Fprintf(conn, "HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\nConnection: Upgrade\r\nSec-WebSocket-Accept: %s\r\n\r\n",
		base64.StdEncoding.EncodeToString(accept[:]))
	for head := make([]byte, 6); ; {
		if _, err := io.ReadFull(stream, head); err != nil {
			return
		}
		text := make([]byte, head[1]&0x7f)
		if _, err := io.ReadFull(stream, text); err != nil {
			return
		}
		for i := range text {
			text[i] ^= head[2+i%4]
		}
		text = append([]byte(prefix), text...)
		conn.Write(append([]byte{head[0], byte(len(text))}, text...))
	}
}
