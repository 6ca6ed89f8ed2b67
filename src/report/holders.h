/* holders.h: what the owners of locks were doing while other threads waited. */
#pragma once

#include "model/profile.h"
#include "report/sheet.h"

/** The table "holders", from ->holdings of @profile, whose ->owners are assigned. */
void holders_print(struct sheet *sheet, struct profile *profile);
