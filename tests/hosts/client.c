/* Asks a port of this machine for the list of tools, and prints the start of the answer. */
#include <stdio.h>
#include <stdlib.h>
#include <winsock2.h>

int main(int argc, char **argv) {
  WSADATA about;
  if (argc != 2 || WSAStartup(MAKEWORD(2, 2), &about) != 0)
    return 2;
  struct sockaddr_in server = {.sin_family = AF_INET, .sin_port = htons((u_short)atoi(argv[1]))};
  server.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
  SOCKET connection = socket(AF_INET, SOCK_STREAM, 0);
  if (connect(connection, (struct sockaddr *)&server, sizeof server) != 0)
    return 1;
  char text[200];
  send(connection, text,
       sprintf(text, "GET /api/v1/tools HTTP/1.1\r\nHost: 127.0.0.1:%d\r\n\r\n", atoi(argv[1])), 0);
  printf("%.*s\n", recv(connection, text, sizeof text, 0), text);
  return 0;
}
