/* The warning that a child has run out of descriptors. */
#ifndef PROXY_CHILD_STARVED_H
#define PROXY_CHILD_STARVED_H

/* Takes an errno, and ignores any other than EMFILE and ENFILE. At most one line in 10 s. */
void starved_warn(int error);

#endif
