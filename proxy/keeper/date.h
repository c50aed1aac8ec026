/* Watches for jumps of the date, by which every certificate is judged. */
#ifndef PROXY_KEEPER_DATE_H
#define PROXY_KEEPER_DATE_H

/* From now on each jump is logged, and has the director's certificates renewed. */
void date_watch(void);

#endif
